"""Language models, behind one small protocol."""

from assistant.checkpoint import Checkpoint
from assistant.config.model import ModelSettings
from assistant.models.protocol import Completion, ContextOverflow, Message, Model, ModelResponse, Request

__all__ = [
    "Completion",
    "ContextOverflow",
    "Message",
    "Model",
    "ModelResponse",
    "ModelSettings",
    "Request",
    "open_model",
]


async def open_model(settings: ModelSettings, checkpoint: Checkpoint | None = None) -> Model:
    """Make a checkpoint, by default the settings' own, ready to answer. Several may be open at once."""
    checkpoint = checkpoint or settings.checkpoint
    # Imported late: reading a configuration should load neither httpx2 nor torch.
    match settings.backend:
        case "embedded":
            from assistant.models.embedded import open_embedded

            return await open_embedded(settings, checkpoint)
        case "vllm":
            from assistant.models.remote.vllm import open_vllm

            return await open_vllm(settings, checkpoint)
        case "openai":
            from assistant.models.remote.openai import open_openai

            return await open_openai(settings, checkpoint)
