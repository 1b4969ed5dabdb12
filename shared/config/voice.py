"""The `voice` section."""

from shared.config.section import Section

VARIABLES: dict[str, tuple[str, ...]] = {
    "CORTEX_VOICE_MODEL": ("voice", "model"),
    "CORTEX_VOICE_TRANSCRIPTION_MODEL": ("voice", "transcription_model"),
    "CORTEX_VOICE_DIRECT_FOR_USERS": ("voice", "direct_for_users"),
}


class VoiceConfig(Section):
    """[Spoken conversations](../build/media.md). `openai/NAME` and `azure/DEPLOYMENT` are realtime
    models if the name has `realtime` in it. Declare any other under `models`, with the type
    `OPENAI-REALTIME`. Failover applies only while a session opens.

    Each answer counts as a request. A price under `prices` covers every token, so state the rate
    for audio. The costs of images and transcription are estimates.
    """

    model: str | None = None
    """The realtime model that agents speak through. If this is not set, it is the first that is
    served.
    """
    transcription_model: str = "gpt-transcribe"
    """Writes down the user's speech, for agents with memory. It is the provider's own name, or on
    Azure a deployment's.
    """
    direct_for_users: bool = False
    """Whether users' keys and tokens may ask for a client secret, whose session Cortex cannot
    meter.
    """
