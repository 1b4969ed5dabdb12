"""Transcribing a stored recording, in parts if it is long."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import asdict, dataclass, replace
from functools import partial
from hashlib import sha256

import orjson

from shared.core.principal import Principal
from shared.features.media.ffmpeg import Ffmpeg, Part
from shared.features.media.transcripts import AudioTranscript
from shared.features.pathways.calls import in_parallel
from shared.files.files import Files
from shared.files.formats import ENDINGS, mislabelled, sniffed
from shared.files.records import StoredFile
from shared.llm.conversation import Json
from shared.llm.media.shapes import Made, MediaRequest, MediaUsage, Piece
from shared.llm.routing.call import CallReport
from shared.llm.routing.router import Router

PARTS_AT_ONCE = 4
WHOLE_BYTES = 25_000_000
"""Limit: Bytes of a recording without ffmpeg, which is the most that OpenAI takes. A larger one
fails with `ffmpeg_missing`.
"""
Once = Callable[[str, Callable[[], Awaitable[Json]]], Awaitable[Json]]


@dataclass(frozen=True)
class Transcriber:
    router: Router
    files: Files
    ffmpeg: Ffmpeg

    async def transcribe(
        self,
        request: MediaRequest,
        file: StoredFile,
        caller: Principal,
        report: CallReport,
        once: Once | None = None,
    ) -> AudioTranscript:
        """`once` keeps each part's result, so that no part is paid for twice."""
        kind = await self._type_of(file)
        transcript = AudioTranscript()
        if kind and file.size <= WHOLE_BYTES and not self.ffmpeg.is_there:
            audio = Piece(kind, await self.files.whole(file), name=f"audio.{ENDINGS[kind]}")
            transcript.add(
                await self._transcribe_once(replace(request, audio=audio), caller, report, once),
                0,
                0,
            )
            return transcript

        async def transcribe_part(part: Part) -> Made:
            audio = Piece("audio/wav", await part.wav(), name="audio.wav")
            one = replace(request, audio=audio, audio_seconds=part.seconds)
            return await self._transcribe_once(one, caller, report, once)

        async with self.ffmpeg.parts(file, report.warnings) as parts:
            results = await in_parallel(
                [partial(transcribe_part, part) for part in parts], PARTS_AT_ONCE
            )
        for part, made in zip(parts, results, strict=True):
            transcript.add(made, part.offset, part.seconds)
        return transcript

    async def split(self, caller: Principal, file: StoredFile) -> list[tuple[StoredFile, float]]:
        """Temporary files that are in no list, each with the second at which it starts."""
        await self._type_of(file)
        stem = file.name.rpartition(".")[0] or file.name
        kept = []
        async with self.ffmpeg.parts(file, []) as parts:
            for number, part in enumerate(parts, 1):
                name = f"{stem}-{number}.wav"
                audio = await part.wav()
                kept.append((await self.files.put(caller, name, audio, lists=()), part.offset))
        return kept

    async def _transcribe_once(
        self, request: MediaRequest, caller: Principal, report: CallReport, once: Once | None
    ) -> Made:
        if not once:
            return await self.router.make(request, caller, report)

        async def ask() -> Json:
            made = await self.router.make(request, caller, report)
            return {"text": made.text, "details": made.details, "usage": asdict(made.usage)}

        stored = await once(_key_of(request), ask)
        usage = MediaUsage(**stored["usage"])
        return Made(text=stored["text"], details=stored["details"], usage=usage)

    async def _type_of(self, file: StoredFile) -> str | None:
        """None leaves it to ffmpeg, which knows more."""
        async with aclosing(self.files.read(file)) as pieces:
            kind = sniffed(await anext(pieces))
        if kind and not kind.startswith(("audio/", "video/")):
            raise mislabelled(file.name, kind, "audio or video")
        return kind


def _key_of(request: MediaRequest) -> str:
    assert request.audio
    digest = sha256(
        orjson.dumps([request.model, request.prompt, request.options, request.is_timed])
    )
    digest.update(request.audio.data)
    return f"transcript {digest.hexdigest()}"
