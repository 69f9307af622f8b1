"""Whether this process works for Ray or multiprocessing. Neither is imported to find out."""

import math
import sys
from typing import Any


def _ray_context() -> Any:
    ray = sys.modules.get("ray")
    if not (ray and hasattr(ray, "is_initialized") and ray.is_initialized()):
        return None
    context = ray.get_runtime_context()
    return context if context.worker.mode == ray.WORKER_MODE else None


def assigned_threads() -> int:
    """As many as the CPUs that Ray gave this task or actor. Elsewhere 0, which means all."""
    context = _ray_context()
    return max(1, math.floor(context.get_assigned_resources().get("CPU", 0))) if context else 0


def is_worker() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    return bool(_ray_context() or (multiprocessing and multiprocessing.parent_process()))
