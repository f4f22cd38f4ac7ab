"""One replica together with its load."""

from typing import NamedTuple

from infercalc_calc.estimate.additions import with_image_tokens
from infercalc_calc.estimate.deploy import Context, PricedDeployment, deploy
from infercalc_calc.estimate.load import workload_of
from infercalc_calc.inputs.estimate import EstimateInputs
from infercalc_calc.traffic.workload import Workload


class Scenario(NamedTuple):
    priced: PricedDeployment
    workload: Workload  # its prompts include their images
    percentile: float


def deploy_under_load(inputs: EstimateInputs, context: Context) -> Scenario:
    """Text fills only what the images leave of `max_model_len`."""
    priced = deploy(inputs, context, inputs.rate is not None, inputs.prefix_share > 0)
    tokens, limit = priced.deployment.images.tokens, inputs.max_model_len
    text = workload_of(inputs, max(limit - round(tokens), 2) if limit and tokens else limit)
    return Scenario(priced, with_image_tokens(text, tokens), inputs.percentile)
