"""Fields that need more than another name: rules that restate them in the reader's terms.

A rule returns fields that overrule the config's. A list gives a value for each layer.
"""

from dataclasses import replace

from infercalc_calc.model.config.dialects import dense, experts, hybrids, loops
from infercalc_calc.model.config.fields import Fields

_RULES = dense.RULES | experts.RULES | hybrids.RULES | loops.RULES


def restate(fields: Fields) -> Fields:
    name = fields.family.defaults.get("dialect")
    return replace(fields, overrides=_RULES[name](fields)) if name else fields
