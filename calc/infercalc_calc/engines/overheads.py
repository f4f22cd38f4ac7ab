"""What engines spend beside weights and cache, in bytes.

These were set from start-up logs. `benchmarks/memory_accuracy.py` fits them again without each
publisher in turn. Constants that an engine's source states stand in that engine's module.
"""

MIB, GIB = 2**20, 2**30

CUDA_CONTEXT = 0.5 * GIB
LIBRARY_WORKSPACES = 0.2 * GIB
COLLECTIVE_BUFFERS = 0.4 * GIB
SWITCH_COLLECTIVE_BUFFERS = 1.8 * GIB  # where an NVLink switch does the reduction
UNIFIED_HOST = 4.0 * GIB  # the system's part of memory that it shares with a CUDA device

SAMPLER = 15.0  # for each logit: its copies, while a step's tokens are sampled
SORTING_SAMPLER = 38.0  # the same, where top-p sorts the whole vocabulary
SAMPLER_STRANDED = 9.0  # for each logit: cached blocks that a second run of the sampler can't use

DENSE_GRAPH = 0.15 * MIB  # one layer in one captured graph
EXPERT_GRAPH = 0.27 * MIB
MXFP4_EXPERT_GRAPH = 0.5 * MIB  # those kernels are the most numerous

EXPERT_BUFFERS = 2.0  # copies of a token for each of its experts

ENCODER_COPIES = 1.1  # of a patch's tensors in one layer of a vision encoder
UNKNOWN_ENCODER = 0.4 * GIB  # where the largest image is not known, or not profiled
