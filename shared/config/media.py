"""The `media` section."""

from typing import get_args

from pydantic import Field, PositiveFloat

from shared.config.section import Section
from shared.core.media_kind import Kind

KINDS: tuple[Kind, ...] = get_args(Kind)
VARIABLES: dict[str, tuple[str, ...]] = {
    f"CORTEX_{kind.upper()}_MODEL": ("media", f"{kind}_model") for kind in KINDS
} | {"CORTEX_FFMPEG": ("media", "ffmpeg")}


class MediaConfig(Section):
    """[Images, audio and video](../build/media.md). A kind's default model is the first that is
    served, unless one is named here. Veo is served only on Vertex, in a `VERTEX_LOCATION` that has
    it.

    A media call is never cached or hedged. It goes to the next endpoint only if it cannot have been
    billed.
    """

    image_model: str | None = None
    """The default model for images."""
    speech_model: str | None = None
    """The default model for speech."""
    transcription_model: str | None = None
    """The default model for transcripts. If this is not set, a request for subtitles goes to the
    first model that gives times. Gemini's times are its own guesses.
    """
    music_model: str | None = None
    """The default model for music."""
    video_model: str | None = None
    """The default model for video."""
    job_seconds: PositiveFloat = 3600
    """Limit: Seconds of a media job. It then fails. Replicate's job is cancelled, but Veo's cannot
    be.
    """
    ffmpeg: str = "ffmpeg"
    """The program that decodes and converts audio. It runs confined, within the limits of
    `conversion`.
    """
    ffmpeg_seconds: PositiveFloat = 600
    """Limit: Seconds that ffmpeg may spend on one file. The request then fails."""
    part_seconds: int = Field(300, ge=10, le=420)
    """The longest part of a recording that is transcribed in one call. Parts end at a quiet moment.
    One over 420 seconds would not fit in Gemini's request.
    """
    max_audio_hours: PositiveFloat = 4
    """Limit: Hours of a recording. A longer one is refused. An hour takes 115 MB of temporary
    disk.
    """

    def model_for(self, kind: Kind) -> str | None:
        name: str | None = getattr(self, f"{kind}_model")
        return name
