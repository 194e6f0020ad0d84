"""Keeps transformers and bitsandbytes from fetching kernels from the hub, and running them in this process."""

import logging
import os
from typing import NoReturn

import kernels
from transformers.integrations import hub_kernels


def forbid_hub_kernels() -> None:
    # With this, a layer takes an installed package's kernel, or torch's.
    os.environ["USE_HUB_KERNELS"] = "NO"
    # Not heeding it are bitsandbytes, and a quantisation that a model's config.json may name.
    kernels.get_kernel = hub_kernels.get_kernel_hub = _refuse
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)  # it asks on import, and does without


def _refuse(repo_id: str, *_: object, **__: object) -> NoReturn:
    raise ValueError(f"it needs the kernel {repo_id} from the hub, whose code rolesql does not run")
