"""Speech, music and transcripts, which go through ffmpeg."""

import re

import httpx
import openai
import pytest

from tests.api.media.test_media import FLUX, data_url, failing, made_by, refusal, times_in, usage_of
from tests.support.processes import eventually
from tests.support.studio import MP4, b64, ffmpeg, picture, repeated, sounds_in, spoken


@pytest.mark.parametrize(
    ("model", "form", "start"),
    [
        ("gpt-4o-mini-tts", "flac", b"fLaC"),
        ("gemini-3.8-flash-tts", "wav", b"RIFF"),
        ("gemini-3.8-flash-tts", openai.omit, b"ID3"),
        ("replicate-speech-02-turbo", "opus", b"OggS"),
    ],
)
def test_speech_comes_in_the_format_asked_for(cortex, model, form, start):
    speech = cortex.openai.audio.speech
    audio = speech.create(model=model, input="Hello", voice="alloy", response_format=form).content

    sounds, seconds = sounds_in(audio)
    assert (audio[: len(start)], len(sounds), round(seconds)) == (start, 1, 2)


def test_media_is_counted_and_priced(cortex, word):
    client = cortex.openai.with_options(default_headers={"x-cortex-user": word})

    client.audio.speech.create(model="tts-1", input="Hello", voice="alloy")
    client.images.generate(model=FLUX, prompt="A cat")
    client.images.generate(model="gpt-image-1", prompt="A cat")
    client.audio.transcriptions.create(model="whisper-1", file=spoken())

    used = usage_of(cortex, word, 4)
    assert (used["tts-1"]["characters"], used["tts-1"]["cost"]) == (5, 5)
    flux = used["black-forest-labs/flux-1.1-pro"]
    assert (flux["items"], flux["cost"]) == (1, 0.25)
    assert (used["gpt-image-1"]["output_tokens"], used["whisper-1"]["seconds"]) == (100, 2)
    assert used["gpt-image-1"]["cost"] > 0


def test_an_hour_is_split_in_pauses_and_its_times_run_on(cortex, studio, word):
    every = 6  # So that a word begins just where each five minutes end.
    hour = repeated(every, 600, "-c:a", "pcm_u8", "-f", "wav")
    studio.faults[word] = [failing(500)]

    subtitles = cortex.openai.audio.transcriptions.create(
        model="whisper-1", file=("talk.wav", hour), prompt=word, response_format="srt"
    )

    ((start, end),), _ = sounds_in(spoken(seconds=every))
    times = [time for cue in times_in(subtitles) for time in cue]
    assert times == pytest.approx(
        [n * every + t for n in range(600) for t in (start, end)], abs=0.05
    )
    assert re.findall(r"(?m)^\d+$", subtitles) == [str(n) for n in range(1, 601)]
    assert len(studio.bodies(word)) > 12 + 1


def test_a_small_file_that_holds_many_hours_is_refused(cortex):
    gaps = ffmpeg(spoken(), "-af", "asetpts=PTS*9999", "-c:a", "pcm_u8", "-f", "matroska")

    status, message = refusal(
        cortex.openai.audio.transcriptions.create, model="whisper-1", file=gaps
    )

    assert (status, "media.max_audio_hours" in message) == (413, True)


def test_gemini_and_the_file_handler_split_other_containers_too(cortex):
    sound = repeated(10, 40, "-c", "copy", "-f", "matroska")
    file = cortex.openai.files.create(file=("talk.mkv", sound), purpose="user_data")

    subtitles = cortex.field("transcribe_gemini", file=file.id, responseFormat="vtt")["result"]
    parts = cortex.http.get("/api/CortexFileHandler", params={"uri": file.id, "requestId": "r"})

    assert subtitles.startswith("WEBVTT\n\n00:00:00.")
    assert [round(start) for start, _ in times_in(subtitles)] == list(range(0, 400, 10))
    first, second = parts.json()
    lengths = [sounds_in(httpx.get(part["uri"]).content)[1] for part in (first, second)]
    assert (first["offset"], second["offset"], round(sum(lengths))) == (0, lengths[0], 400)


def test_a_transcript_comes_in_each_shape(cortex):
    def heard(model="whisper-1", **fields):
        return cortex.openai.audio.transcriptions.create(model=model, file=spoken("mp3"), **fields)

    verbose = heard(response_format="verbose_json", timestamp_granularities=["word"])
    plain, events = heard("gpt-4o-transcribe", temperature=0), list(heard(stream=True))
    lit = cortex.field(
        "transcribe", file=data_url(spoken()), responseFormat="srt", highlightWords=True
    )

    assert ([w.word for w in verbose.words], round(verbose.duration)) == (["Hello", "world"], 2)
    assert (plain.text, plain.usage.total_tokens) == ("Hello, world.", 110)
    assert (events[0].delta, events[1].text) == ("Hello, world.", "Hello, world.")
    assert re.findall(".*world.*", lit["result"]) == [
        "<u>Hello,</u> world.",
        "Hello, <u>world.</u>",
    ]
    assert "times" in refusal(heard, "gpt-4o-transcribe", response_format="srt")[1]


def test_bad_audio_is_named_and_reaches_no_provider(cortex, studio, word, tmp_path):
    (own := tmp_path / "own.wav").write_bytes(spoken())
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{studio.url}/a.wav\n#EXT-X-ENDLIST\n"
    script = f"ffconcat version 1.0\nfile {own}\n".encode()
    tag = b"ID3\3\0\0\0\0\0\1\0"  # ffmpeg skips it, and looks at what follows.
    bad = {
        b"": "is empty",
        b"Hello\n": "but is text",
        picture(): "is in the PNG format",
        spoken()[:20] + bytes(500): "may be damaged",
        spoken("flac")[:60]: "may be damaged",
        ffmpeg(picture(), "-c:v", "mjpeg", "-f", "matroska"): "has no sound track",
        playlist.encode(): "is a playlist",
        script: "is a playlist",
        tag + playlist.encode(): "may be damaged",
        tag + script: "may be damaged",
    }
    before, create = len(studio.asked), cortex.openai.audio.transcriptions.create

    for content, cause in bad.items():
        _, message = refusal(create, model="whisper-1", file=("talk.mp3", content))
        assert re.match(f"talk.mp3: .*{cause}", message)

    assert len(studio.asked) == before
    assert cortex.process.output.count("not on whitelist") == 2


def test_pathways_make_each_kind(cortex, studio, word):
    seed = data_url(picture())

    _, drawn = made_by(cortex, "image_gemini_3", text=word)
    song, music = made_by(cortex, "music", text="A song")
    _, speech = made_by(cortex, "speech", text="Hello", voice="nova")
    _, video = made_by(cortex, "video_seedance", text=word, input_image=seed, durationSeconds=4)
    warned = cortex.field("image_flux", text="A cat", negativePrompt="dogs")["warnings"]

    assert (drawn, music, video) == ([picture("JPEG")], [spoken("mp3")], [MP4])
    assert (song["text"], song["files"][0]["mime_type"]) == ("La la.", "audio/mpeg")
    assert [sounds_in(audio)[1] for audio in speech] == [2]
    gemini, replicate = studio.bodies(word)
    assert gemini["generationConfig"]["imageConfig"] == {"aspectRatio": "21:9", "imageSize": "2K"}
    image = f"data:image/png;base64,{b64(picture())}"
    assert replicate == {"input": {"prompt": word, "duration": 4, "image": image}}
    assert warned == ["negative_prompt: has no effect on this model."]


def test_a_realtime_model_reads_aloud_by_default_and_is_priced_as_audio(cortex, studio, word):
    body = {"input": word, "voice": "onyx", "speed": 2, "instructions": "Whisper it."}

    response = cortex.http.post("/v1/audio/speech", json=body, headers={"x-cortex-user": word})

    assert (response.headers["content-type"], round(sounds_in(response.content)[1])) == (
        "audio/mpeg",
        2,
    )
    assert set(response.headers["x-cortex-dropped"].split(", ")) == {"voice", "speed"}
    (session,) = [each for each in studio.realtime.sessions if word in str(each.received)]
    assert "Whisper it." in session.got("response.create")[0]["response"]["instructions"]
    assert (eventually(lambda: session.is_closed), studio.realtime.violations) == (True, [])
    used = usage_of(cortex, word, 1)["gpt-realtime-2.1-mini"]
    assert used["cost"] == pytest.approx((100 * 0.6 + 20 * 20) / 1e6)


def test_the_default_transcriber_gets_its_language_and_gives_way_for_times(cortex, studio, word):
    def heard(**fields):
        form, files = {"prompt": word, **fields}, {"file": ("a.wav", spoken())}
        return cortex.http.post("/v1/audio/transcriptions", data=form, files=files).text

    assert "Hello, world." in heard(language="en")
    assert len(times_in(heard(response_format="srt"))) == 1
    first = studio.bodies(word)[0]
    assert (first["model"], first["languages"]) == ("gpt-transcribe", ["en"])
