"""Run by torchrun: the command with light probes, then a check of the split model's logits."""

import json
import sys

import torch

import infercalc
from infercalc_measure.decode import logits, probes, ranks, steps, weights
from infercalc_measure.decode.device import open_device

probes.BUFFER_BYTES, probes.MESSAGE_BYTES, probes.LONG_ENOUGH_S = 2**22, 2**20, 0
folder, device = sys.argv[1], open_device("cpu")
with ranks.joined(device), torch.no_grad():
    rows = infercalc.measure(
        folder, device="cpu", random_weights=True, concurrency=2, input_tokens=8, output_tokens=3
    )
    split = steps.open_decoder(weights.real_model(folder, "fp32", device), 16, graphs=False)
    found = logits.forced_logits(split, torch.arange(8).reshape(1, 8), steps=2)
    if ranks.is_first():
        print(json.dumps({"rows": rows, "logits": found.tolist()}))
