"""OpenAI's image and audio routes, for any provider's model."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Annotated, Any, Literal, Required

import orjson
from pydantic import Field, TypeAdapter
from starlette.responses import PlainTextResponse, Response
from typing_extensions import TypedDict

from functions.api.http.call import Call
from functions.api.http.downloads import link_to
from functions.api.http.openapi import ANY_BYTES, RawBody, replies_with
from functions.api.http.policy import Policy
from functions.api.http.responses import (
    JsonResponse,
    WhileConnected,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.http.uploads import MultipartForm, Upload, is_multipart, uploaded
from functions.api.models.answers import add_report_headers
from shared.core.errors import InvalidRequest
from shared.core.media_kind import Kind
from shared.core.telemetry.context import current_work
from shared.core.validation import validate
from shared.features.media.choice import usual_model, usual_transcriber
from shared.features.media.feature import MediaFeature
from shared.features.media.media_files import MAX_INPUTS
from shared.features.media.transcripts import Layout
from shared.files.links import USUAL_SECONDS
from shared.files.records import StoredFile
from shared.llm.conversation import Json, Usage
from shared.llm.media.shapes import MediaRequest
from shared.llm.routing.call import CallReport

router = GuardedRouter("Media", Policy(is_gateway=True, allows_any_query=True))
Words = Annotated[str, Field(pattern=r"\S")]
LISTS = (
    *("timestamp_granularities", "include", "keywords", "languages"),
    *("known_speaker_names", "known_speaker_references"),
)
UNTIMED = (None, "json", "text")  # The formats of a transcript that need no times.


# Only what Cortex reads. Other fields go to the provider, or are reported as dropped.
class MediaFields(TypedDict, total=False):
    model: str
    stream: bool
    # Usage is counted from these two.
    n: Annotated[int, Field(ge=1, le=10)]
    duration: Annotated[int, Field(ge=1, le=600)]


class Picture(TypedDict, total=False):
    file_id: str
    image_url: str


class ImageFields(MediaFields, total=False):
    prompt: Required[Words]
    seed: int
    response_format: Literal["url", "b64_json"]
    """`url` gives a link to Cortex's own copy, which lasts an hour."""
    images: list[Picture]
    """For an edit, the images to start from."""
    mask: Picture


class SpeechFields(MediaFields, total=False):
    input: Required[Words]
    response_format: Literal["mp3", "opus", "aac", "flac", "wav", "pcm"]
    stream_format: Literal["audio", "sse"]
    speed: Annotated[float, Field(ge=0.25, le=4)]


class TranscriptionFields(MediaFields, total=False):
    prompt: str
    response_format: Literal["json", "text", "srt", "vtt", "verbose_json"]
    temperature: Annotated[float, Field(ge=0, le=1)]
    timestamp_granularities: list[Literal["word", "segment"]]


class ImageForm(MediaFields, total=False):
    prompt: Required[Words]
    image: Required[list[Upload]]
    mask: Upload


class TranscriptionForm(TranscriptionFields):
    file: Upload


SHAPES: dict[Kind, TypeAdapter[Any]] = {
    "image": TypeAdapter(ImageFields),
    "speech": TypeAdapter(SpeechFields),
    "transcription": TypeAdapter(TranscriptionFields),
}


@router.post("/v1/images/generations", openapi_extra=RawBody(ImageFields))
async def create_image(call: CurrentCall) -> Response:
    """Make images, as OpenAI's route does, with any provider's model.

    Outside OpenAI, `size` becomes the nearest aspect ratio. `aspect_ratio`, `resolution`,
    `negative_prompt` and `seed` are taken too. The header `x-cortex-dropped` names options that the
    model lacks. A stream sends its events once the whole answer is there. If the provider's filter
    refuses, the code is `nothing_made`.
    """
    request = _media_request(call, "image", await call.json())
    _refuse(request.options.keys() & {"images", "mask"}, "belongs to /v1/images/edits")
    return await _draw(call, request, "image_generation")


@router.post("/v1/images/edits", openapi_extra=RawBody(ImageFields, ImageForm))
async def edit_image(call: CurrentCall) -> Response:
    """Change PNG, JPEG, WebP or GIF images, given in a form or named in JSON. An image or a mask
    that the model cannot take is an error.
    """
    if is_multipart(call):
        async with uploaded(call, MAX_INPUTS + 1) as form:
            request = _media_request(call, "image", _fields(form, "image", "mask"))
            await _attach(call, request, form.files.get("image", []), form.files.get("mask", []))
    else:
        request = _media_request(call, "image", await call.json())
        images = request.options.pop("images", [])
        mask = request.options.pop("mask", None)
        await _attach(call, request, _references(images), _references([mask] if mask else []))
    return await _draw(call, request, "image_edit")


@router.post("/v1/audio/speech", openapi_extra=RawBody(SpeechFields), **replies_with(ANY_BYTES))
async def create_speech(call: CurrentCall) -> Response:
    """Read a text aloud. Outside OpenAI, one of OpenAI's voices means the model's default.

    A realtime model can be named too. Its `speed` goes up to 1.5, and it lacks the voices `fable`,
    `nova` and `onyx`. If it answers the text instead of reading it, the call fails with
    `not_read_aloud`.
    """
    request = _media_request(call, "speech", await call.json())
    request.prompt = request.options.pop("input")
    is_stream = request.options.pop("stream_format", None) == "sse"
    async with _asking(call) as report:
        made = await _media(call).speak(request, call.principal, report)
    audio = made.pieces[0]
    if is_stream:
        delta = {"type": "speech.audio.delta", "audio": audio.base64}
        return _events(delta, {"type": "speech.audio.done", "usage": _tokens(made.usage)})
    return Response(audio.data, media_type=audio.mime_type)


@router.post("/v1/audio/transcriptions", openapi_extra=RawBody(form=TranscriptionForm))
async def create_transcription(call: CurrentCall) -> Response:
    """Write down the speech in the first sound track of audio or video.

    A long recording is transcribed in parts, whose times are put on one clock. Formats with times
    need Whisper or Gemini, and Gemini's times are guesses. A bad file gets `empty_file`,
    `too_large`, `mislabelled_file` or `damaged_file`.
    """
    async with uploaded(call) as form:
        request = _media_request(call, "transcription", _fields(form, "file"))
        options = request.options
        shape = options.pop("response_format", "json")
        is_stream = options.pop("stream", False)
        request.is_timed = shape not in UNTIMED
        if is_stream and request.is_timed:
            raise InvalidRequest(f"stream: cannot carry {shape}", field="stream")
        if "word" in options.get("timestamp_granularities", ()):
            options["timestamp_granularities"] = ["segment", "word"]
        async with _asking(call) as report:
            transcript = await _media(call).transcriber.transcribe(
                request, form.file("file"), call.principal, report
            )
    usage: Json = {"type": "duration", "seconds": transcript.usage.seconds}
    if shape == "verbose_json":
        return JsonResponse(transcript.verbose() | {"usage": usage})
    usage = (
        {"type": "tokens", **_tokens(transcript.usage)} if transcript.usage.input_tokens else usage
    )
    body: Json = {"text": transcript.text, "usage": usage}
    if transcript.logprobs:
        body["logprobs"] = transcript.logprobs
    if is_stream:
        delta = {"type": "transcript.text.delta", "delta": transcript.text}
        return _events(delta, {"type": "transcript.text.done", **body})
    if shape == "json":
        return JsonResponse(body)
    text = transcript.subtitles(shape, Layout()) if request.is_timed else f"{transcript.text}\n"
    return PlainTextResponse(text)


def _media_request(call: Call, kind: Kind, body: Json) -> MediaRequest:
    call.check_rest()
    options = {name: value for name, value in body.items() if value is not None}
    options |= validate(SHAPES[kind], options)
    model = options.pop("model", None)
    config = call.services.config
    if not model and kind == "transcription":
        model = usual_transcriber(config, options.get("response_format") not in UNTIMED)
    model = model or usual_model(config, kind)
    call.services.router.makers_for(call.principal, model, kind)
    return MediaRequest(kind, model, options.pop("prompt", ""), options)


def _fields(form: MultipartForm, *files: str) -> Json:
    _refuse(form.files.keys() - {*files}, "should be no file")
    _refuse(form.fields.keys() & {*files, "images"}, "should be an uploaded file")
    body: Json = {name: v if name in LISTS else v[-1] or None for name, v in form.fields.items()}
    for name in body.keys() & {"n", "seed", "stream", "temperature", "partial_images"}:
        with suppress(orjson.JSONDecodeError):  # A form has only text.
            body[name] = orjson.loads(body[name] or "null")
    return body


def _refuse(names: set[str], why: str) -> None:
    if names:
        name = min(names)[:50]
        raise InvalidRequest(f"{name}: {why}", field=name)


def _media(call: Call) -> MediaFeature:
    return call.services.feature(MediaFeature)


def _references(pictures: list[Picture]) -> list[str]:
    return [picture.get("file_id") or picture.get("image_url", "") for picture in pictures]


async def _attach(
    call: Call,
    request: MediaRequest,
    images: Sequence[StoredFile | str],
    masks: Sequence[StoredFile | str],
) -> None:
    if not images or len(masks) > 1:
        raise InvalidRequest("image: is required, with one mask at most", field="image")
    inputs = _media(call).media_files.inputs
    request.images = await inputs(call.principal, images, "image")
    request.mask = next(iter(await inputs(call.principal, masks, "mask")), None)


async def _draw(call: Call, request: MediaRequest, event: str) -> Response:
    media = _media(call)
    options = request.options
    form = options.pop("response_format", None)
    is_stream = options.pop("stream", False)
    wants_previews = options.pop("partial_images", None)
    async with _asking(call) as report:
        made = await media.make(request, call.principal, report)
        if wants_previews:
            report.dropped.append("partial_images")
    # DALL-E's own default.
    form = form or ("url" if report.endpoint and "DALLE" in report.endpoint.config.type else None)
    body = {"created": int(time.time()), **made.details}
    if made.usage.input_tokens:
        body.setdefault("usage", _tokens(made.usage))
    data = []
    for piece in made.pieces:
        if form == "url" and not is_stream:
            file = await media.media_files.keep(call.principal, piece, "image", lists=())
            await call.services.files.update(file, expires_at=time.time() + USUAL_SECONDS)
            image = {"url": await link_to(call.request, file, USUAL_SECONDS)}
        else:
            image = {"b64_json": piece.base64}
        if piece.revised_prompt:
            image["revised_prompt"] = piece.revised_prompt
        data.append(image)
    if is_stream:
        head = {"type": f"{event}.completed", "created_at": body.pop("created"), **body}
        return _events(*(head | image for image in data))
    return JsonResponse(body | {"data": data})


@asynccontextmanager
async def _asking(call: Call) -> AsyncIterator[CallReport]:
    report = CallReport()
    try:
        async with WhileConnected(call.request.receive):
            yield report
    finally:
        add_report_headers(call, report)
        if run := current_work().run_id:  # An SDK that retried would pay for a second job.
            call.reply_headers |= {"x-cortex-run-id": run, "x-should-retry": "false"}


def _events(*events: Json) -> Response:
    """The answer is whole before any of it is sent."""
    frames = (b"event: %b\ndata: %b\n\n" % (e["type"].encode(), orjson.dumps(e)) for e in events)
    return Response(b"".join(frames), media_type="text/event-stream")


def _tokens(usage: Usage) -> Json:
    counts = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
    return counts | {"total_tokens": sum(counts.values())}
