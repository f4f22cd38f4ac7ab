"""What each input means, for the command line's help and the dashboard's alike."""

INPUTS = {
    "model": "A preset's Hugging Face id, any other Hub id, a config.json, a checkpoint folder, "
    "a GGUF file, or dimensions (layers=32,hidden=4096,...).",
    "hardware": "A device's id or name; `infercalc hardware` lists them.",
    "tp": "Tensor parallelism: devices that split each layer.",
    "pp": "Pipeline parallelism: stages that each hold some of the layers.",
    "ep": "Expert parallelism: ranks that whole experts are dealt over. Adds no devices.",
    "dp": "Data-parallel attention: groups of tp devices with their own requests, sharing experts.",
    "cp": "Context parallelism: ranks that split a cache they would otherwise copy. Adds no "
    "devices.",
    "engine": "vllm, sglang, trtllm, llama.cpp, transformers, gpt-fast or other. "
    "Default: vllm, or llama.cpp on a Mac.",
    "engine_version": "The engine's version. Default: the newest that was measured.",
    "date": "YYYY-MM; stands in for the engine's version where that is unknown.",
    "weight_dtype": "The weights' format, such as bf16, fp8, int4 or q4_k_m. Default: the "
    "checkpoint's.",
    "kv_dtype": "The KV cache's format, such as bf16 or fp8. Default: that of the activations.",
    "gpu_memory_utilization": "The engine's memory fraction, as its own flag means it.",
    "max_model_len": "The longest request that the engine accepts, in tokens.",
    "max_num_seqs": "The most requests that the engine runs at once.",
    "max_num_batched_tokens": "The most tokens in one step; longer prompts are cut into chunks.",
    "graphs": "true or false: whether decode steps are captured as graphs. Default: the engine's.",
    "draft_tokens": "Speculative decoding: tokens drafted before each step.",
    "acceptance_rate": "The chance that a drafted token is kept.",
    "draft_cost": "Time to draft one token, as a share of a plain decode step.",
    "provider": "Whose price to use. Default: the cheapest named provider.",
    "price_kind": "on-demand, spot, reserved or community.",
    "usd_per_device_hour": "Your own rate for one device, in place of the catalog's.",
    "load": "closed (users who each wait for their answer), static (one batch), saturated "
    "(an endless queue) or open (a rate).",
    "concurrency": "Users at once on one replica, or the size of a static batch. Default: 1.",
    "rate": "Requests a second on one replica, arriving at random.",
    "input_tokens": "Mean prompt length. Default: 1,024, or with users what fills max_model_len.",
    "output_tokens": "Mean answer length. Default: 256.",
    "input_cv": "Spread of prompt lengths under a rate: standard deviation ÷ mean.",
    "output_cv": "Spread of answer lengths under a rate: standard deviation ÷ mean.",
    "arrival_cv": "Burstiness: spread of the gaps between arrivals. 1 is Poisson.",
    "prefix_share": "Share of prompt tokens that the prefix cache already holds.",
    "percentile": "The percentile of requests that tail latencies are given for.",
}

METRICS = {"ttft_ms": "TTFT", "tpot_ms": "TPOT", "output_tok_s": "Throughput"}

MEASUREMENT_HEADINGS = {
    "model": "Model",
    "hardware": "Hardware",
    "tp": "TP",
    "engine": "Engine",
    "weight_dtype": "Weights",
    "load": "Load",
    "concurrency": "Users",
    "input_tokens": "In",
    "output_tokens": "Out",
    "ttft_ms": "TTFT, ms",
    "tpot_ms": "TPOT, ms",
    "output_tok_s": "Tokens/s",
    "source": "Source",
}
