"""Images, speech, transcripts and jobs, on one server."""

import json
import re
from base64 import b64decode

import httpx
import openai
import pytest
from aiohttp import web

from tests.support.processes import eventually
from tests.support.provider import Say
from tests.support.studio import MP4, b64, picture

GEMINI, FLUX, SEEDANCE = "gemini-3-pro-image", "replicate-flux-11-pro", "replicate-seedance-1-pro"
PAINTERS = {"gpt-image-1": "PNG", GEMINI: "JPEG", FLUX: "WEBP"}
TIMING = re.compile(r"(\d\d):(\d\d):(\d\d[,.]\d{3}) --> (\d\d):(\d\d):(\d\d[,.]\d{3})")


def times_in(subtitles):
    cues = [[float(n.replace(",", ".")) for n in cue] for cue in TIMING.findall(subtitles)]
    return [(h * 3600 + m * 60 + s, hh * 3600 + mm * 60 + ss) for h, m, s, hh, mm, ss in cues]


def data_url(content):
    return f"data:application/octet-stream;base64,{b64(content)}"


def failing(status):
    async def answer(_):
        return web.json_response({"error": {"message": "Not now."}}, status=status)

    return answer


def refusal(call, *arguments, **fields):
    with pytest.raises(openai.APIStatusError) as raised:
        call(*arguments, **fields)
    return raised.value.status_code, raised.value.body["message"]


def made_by(cortex, pathway, **arguments):
    result = json.loads(cortex.field(pathway, **arguments)["result"])
    return result, [httpx.get(cortex.url + link).content for link in result["output"]]


def start(cortex, pathway, **arguments):
    return cortex.rest(pathway, **arguments, **{"async": True}).raise_for_status().text


def usage_of(cortex, user, requests):
    def total():
        rows = cortex.http.get("/v1/usage", params={"user": user, "group_by": "model"}).json()
        is_whole = sum(row["requests"] for row in rows["data"]) == requests
        return is_whole and {row["model"]: row for row in rows["data"]}

    return eventually(total)


@pytest.mark.parametrize("model", PAINTERS)
def test_each_provider_draws_and_edits(cortex, studio, word, model):
    images, expected = cortex.openai.images, picture(PAINTERS[model])

    drawn = images.generate(model=model, prompt=word, size="1536x1024")
    mislabelled = ("photo.png", picture("JPEG", "blue"), "image/png")
    edited = images.edit(model=model, prompt=word, image=mislabelled, response_format="url")

    assert b64decode(drawn.data[0].b64_json) == httpx.get(edited.data[0].url).content == expected
    first, second = map(str, studio.bodies(word))
    assert ("1536x1024" if model == "gpt-image-1" else "3:2") in first
    assert "'image': 1" in second or b64(mislabelled[1]) in second


def test_openai_gets_several_images_a_mask_and_options_that_cortex_does_not_know(
    cortex, studio, word
):
    stored = cortex.openai.files.create(file=("a.png", picture()), purpose="vision")
    images, own = cortex.openai.images, {"model": "gpt-image-1", "prompt": word}

    edited = images.edit(**own, image=[picture(), picture()], mask=picture(), n=2, quality="low")
    by_id = cortex.http.post("/v1/images/edits", json=own | {"images": [{"file_id": stored.id}]})
    events = list(images.generate(**own, stream=True))
    old = images.generate(model="openai/dall-e-3", prompt="A cat").data[0]

    assert (len(edited.data), edited.usage.total_tokens, by_id.status_code) == (2, 110, 200)
    assert studio.bodies(word) == [
        own | {"n": 2, "quality": "low", "image": 2, "mask": 1},
        own | {"image": 1},
        own,
    ]
    assert [(e.type, e.b64_json) for e in events] == [
        ("image_generation.completed", b64(picture()))
    ]
    assert (httpx.get(old.url).content, old.revised_prompt) == (picture(), "Redder.")


def test_what_a_model_cannot_do_is_reported_or_refused(cortex):
    images, chat = cortex.openai.images, cortex.openai.chat.completions

    answer = images.with_raw_response.generate(model=GEMINI, prompt="A cat", quality="hd", n=2)

    assert set(answer.headers["x-cortex-dropped"].split(", ")) == {"quality", "n"}
    assert (
        "mask" in refusal(images.edit, model=FLUX, prompt="a", image=picture(), mask=picture())[1]
    )
    assert refusal(images.generate, model="m", prompt="a") == (400, "model: 'm' is no image model")
    assert refusal(images.generate, prompt=" ")[0] == refusal(images.generate, prompt="a", n=0)[0]
    hello = [{"role": "user", "content": "Hello"}]
    assert "is a media model" in refusal(chat.create, model="tts-1", messages=hello)[1]
    status, message = refusal(images.generate, model=GEMINI, prompt="forbidden")
    assert (status, "IMAGE_SAFETY" in message) == (422, True)


@pytest.mark.parametrize(
    ("content", "status", "cause"),
    [
        (b"", 400, "is empty"),
        (b"%PDF-1.7\n", 415, "is in the PDF format"),
        (b"<svg onload='a()'/>", 415, "is in the SVG format"),
        *((picture(f)[:-14], 422, "damaged or incomplete") for f in ("PNG", "JPEG", "WEBP", "GIF")),
        (picture()[:50] + b"x" + picture()[51:], 422, "damaged or incomplete PNG"),
    ],
    ids=range(8),
)
def test_a_bad_image_is_named_and_reaches_no_provider(cortex, studio, word, content, status, cause):
    found, message = refusal(cortex.openai.images.edit, prompt=word, image=("cat.png", content))

    assert (found, studio.bodies(word)) == (status, [])
    assert re.match(f"cat.png: .*{cause}", message)


def test_a_refusal_goes_to_the_next_member_but_what_may_be_billed_is_not_repeated(
    cortex, studio, word
):
    studio.faults |= {f"{word}-1": [failing(500)], f"{word}-2": [failing(429)]}

    lost = cortex.http.post(
        "/v1/images/generations", json={"model": "painters", "prompt": f"{word}-1"}
    )
    drawn = cortex.openai.images.generate(model="painters", prompt=f"{word}-2")

    assert (lost.status_code, lost.headers["x-should-retry"]) == (502, "false")
    assert (len(studio.bodies(f"{word}-1")), len(studio.bodies(f"{word}-2"))) == (1, 2)
    assert drawn.data[0].b64_json


def test_a_key_gets_only_its_models_and_pathways(cortex):
    key = cortex.key(models=["pathway/speech"])

    def status(path, **body):
        return cortex.http.post(path, json=body, headers=key).status_code

    assert status("/v1/audio/speech", model="tts-1", input="Hello") == 403
    assert status("/rest/image", text="A cat") == 403
    assert status("/rest/speech", text="Hello", model="tts-1") == 403
    assert status("/rest/speech", text="Hello") == 200


def test_a_job_outlasts_a_bad_poll_and_its_file_the_providers_link(cortex, studio, word):
    run = start(cortex, "video_seedance", text=f"{word} slowly")
    (job,) = eventually(lambda: studio.jobs_of(word))
    studio.faults[job.id] = [failing(503)]
    eventually(lambda: not studio.faults[job.id])
    job.is_done = True

    last = list(cortex.progress(run))[-1]
    job.is_gone = True

    (file,) = cortex.run(run)["files"]
    assert (file["mime_type"], cortex.http.get(file["url"]).content) == ("video/mp4", MP4)
    assert json.loads(json.loads(last["data"]))["files"][0]["id"] == file["id"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"text": "forbidden"}, "It was filtered."),
        ({"text": "A cat", "durationSeconds": 5}, "Rejected: durationSeconds"),
        ({"text": "forbidden", "model": SEEDANCE}, "It was flagged."),
        ({"text": "elsewhere", "model": SEEDANCE}, "is not a public address"),
    ],
)
def test_a_failed_job_says_why(cortex, arguments, cause):
    run = cortex.finished(start(cortex, "video", **arguments))

    assert (run["status"], run["files"], run["warnings"]) == ("failed", [], [])
    assert cause in run["error"]["message"]


def test_an_agent_hands_back_what_it_makes(cortex, provider, studio, word):
    stored = cortex.openai.files.create(file=("a.png", picture()), purpose="vision").id
    video = {"type": "video", "prompt": word, "filenamePrefix": "../clip", "tags": [word]}
    script = provider.script(
        Say(calls=[("CreateMedia", video | {"referenceImages": [stored]})]),
        Say(calls=[("CreateMedia", {"type": "image", "prompt": "a", "referenceImages": ["b"]})]),
        Say(calls=[("FileCollection", {"operation": "list", "query": word})]),
        "Here it is.",
    )

    run = cortex.finished(cortex.start_run(script, entity="artist"))

    (file,), (_, refused, listed) = run["files"], script.results
    assert re.fullmatch(r"clip-\w{6}\.mp4", file["name"])
    assert (cortex.http.get(file["url"]).content, run["cost"]) == (MP4, 4)
    assert studio.bodies(word)[0]["instances"][0]["image"]["bytesBase64Encoded"] == b64(picture())
    assert (refused, file["id"] in listed) == ("images: should be a file's id, or a URL", True)


@pytest.mark.parametrize("tools", [None, ["*"], ["**"]])
def test_an_agent_buys_no_media_unless_it_names_the_tool(cortex, provider, studio, word, tools):
    entity = tools and cortex.http.post("/v1/entities", json={"tools": tools}).json()["id"]
    call = ("CreateMedia", {"type": "video", "prompt": word})
    script = provider.script(Say(calls=[call, ("Film", {})]), "I cannot.")

    cortex.agent(script, entity)

    assert ["There is no tool" in result for result in script.results] == [True, True]
    assert studio.bodies(word) == []


def test_a_key_gives_its_agent_a_media_model_by_the_name_that_reports_show(cortex, provider, word):
    key = cortex.key(models=["m", "cortex-agent*", "black-forest-labs/flux-1.1-pro"])
    made = cortex.http.post("/v1/entities", json={"tools": ["CreateMedia"]}, headers=key)
    script = provider.script(Say(calls=[("CreateMedia", {"type": "image", "prompt": word})]), "So.")

    run = cortex.finished(cortex.start_run(script, entity=made.json()["id"]))

    assert len(run["files"]) == 1, script.results


def test_cancelling_an_agents_run_stops_its_job(cortex, provider, studio, word):
    call = ("CreateMedia", {"type": "image", "prompt": f"{word} slowly"})
    run = cortex.start_run(provider.script(Say(calls=[call])), entity="artist")
    (job,) = eventually(lambda: [job for job in studio.jobs_of(word) if job.polls])

    cortex.http.post(f"/v1/runs/{run}/cancel").raise_for_status()

    assert eventually(lambda: job.is_cancelled)


def test_a_route_refuses_a_bad_count_and_lists_no_file_for_its_job(cortex, word):
    def draw(**fields):
        body = {"model": FLUX, "prompt": "A cat", "user": word, **fields}
        return cortex.http.post("/v1/images/generations", json=body).status_code

    assert (draw(duration="long"), draw(duration=-9), draw()) == (400, 400, 200)
    assert cortex.http.get("/v1/files", params={"user": word}).json()["data"] == []


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"input": "What is the capital of France?"}, 502, "something other than the text"),
        ({"input": "A forbidden text"}, 422, "stopped early"),
        ({"input": "a" * 4097}, 400, "4096 characters"),
        ({"voice": "nobody"}, 400, "unknown_voice"),
    ],
)
def test_speech_that_is_not_the_whole_text_is_an_error(cortex, fields, status, cause):
    asked = {"model": "gpt-realtime-2.1-mini", "input": "Hello", "voice": "marin"} | fields

    found, message = refusal(cortex.openai.audio.speech.create, **asked)

    assert (found, cause in message) == (status, True)


def test_gemini_is_told_a_style_apart_from_the_text(cortex, studio, word):
    asked = {"model": "gemini-3.8-flash-tts", "voice": "Kore", "response_format": "wav"}

    cortex.openai.audio.speech.create(**asked, input=word, instructions="Whisper it.")

    (body,) = studio.bodies(word)
    assert body["contents"][0]["parts"] == [
        {"text": word, "speechMetadata": {"style": "Whisper it."}}
    ]
