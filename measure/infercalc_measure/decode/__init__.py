"""Real prefill and decode steps under torch and transformers, and probes of the device.

`sweep` is the way in. Every module here but `settings` imports torch.
"""
