"""From the inputs for adapters, images and drafts to what a deployment holds of them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from infercalc_calc.arrays import Real
from infercalc_calc.engines.engine import Engine
from infercalc_calc.inputs.estimate import DraftLength
from infercalc_calc.inputs.shared import AdaptersAndImages
from infercalc_calc.model.adapters import DEFAULT_RANK, Adapters
from infercalc_calc.model.model import Model
from infercalc_calc.model.parts import Role
from infercalc_calc.model.speculation import (
    USUAL_ACCEPTANCE,
    Speculation,
    acceptance_rate_of,
    usual_draft_cost,
    usual_draft_kind,
)
from infercalc_calc.model.vision import NO_IMAGES, Images
from infercalc_calc.traffic.workload import Workload
from infercalc_intake.errors import InputError

DEFAULT_IMAGE_SIZE = "1024x1024"


def adapters_of(inputs: AdaptersAndImages, engine: Engine) -> Adapters:
    slots = inputs.max_loras or inputs.adapters or 0
    in_use = slots if inputs.adapters is None else inputs.adapters
    return Adapters(in_use, slots, engine.slot_rank(inputs.max_lora_rank or DEFAULT_RANK))


def drafting_of(
    inputs: DraftLength, model: Model, find_model: Callable[[str], Model]
) -> dict[str, Any]:
    """The fields of a deployment that speculation sets."""
    draft = find_model(inputs.draft_model) if inputs.draft_model else None
    kind = inputs.draft_kind or ("model" if draft else usual_draft_kind(model))
    rate, cost = inputs.acceptance_rate, inputs.draft_cost
    if inputs.accept_length and inputs.draft_tokens:
        rate = acceptance_rate_of(inputs.accept_length, inputs.draft_tokens)
    speculation = Speculation(
        inputs.draft_tokens,
        USUAL_ACCEPTANCE[kind] if rate is None else rate,
        usual_draft_cost(model, draft) if cost is None else cost,
    )
    drafts = {"draft_kind": kind, "draft_model": draft} if inputs.draft_tokens else {}
    return {"speculation": speculation, **drafts}


def images_of(inputs: AdaptersAndImages, model: Model) -> Images:
    if not inputs.images:
        return NO_IMAGES
    if not model.architecture.params(Role.VISION):
        raise InputError("images: this model has no vision encoder. Leave images out.")
    if not model.vision:
        raise InputError(
            "images: the tokens that this family makes of an image are not known. Leave images "
            "out, and count their tokens in input_tokens."
        )
    width, height = map(int, (inputs.image_size or DEFAULT_IMAGE_SIZE).split("x"))
    return Images(inputs.images, model.vision.encode(width, height))


def with_image_tokens(workload: Workload, tokens: Real) -> Workload:
    """Images are prefilled like text, but neither vary in length nor come from the prefix cache.

    Negative `tokens` take them out again.
    """
    if not np.any(tokens):
        return workload
    whole = workload.input_tokens + tokens
    text = workload.input_tokens / whole
    return workload._replace(
        input_tokens=whole,
        input_cv=workload.input_cv * text,
        prefix_share=workload.prefix_share * text,
    )
