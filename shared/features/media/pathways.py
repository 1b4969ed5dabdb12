"""The pathways for each kind of media, and those that existing clients know by a model's name."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import orjson

from shared.config import Config
from shared.core.errors import InvalidRequest
from shared.core.media_kind import Kind
from shared.core.principal import Principal
from shared.features.media.choice import usual_model, usual_transcriber
from shared.features.media.jobs import MediaJobs
from shared.features.media.task import MediaTask
from shared.features.media.transcriber import Transcriber
from shared.features.media.transcripts import Layout
from shared.features.pathways.builtin.prompts import required
from shared.features.pathways.pathway import Pathway, RunStarter
from shared.features.pathways.result_data import result_data_of
from shared.features.pathways.run import PathwayRun
from shared.files.links import Links
from shared.llm.conversation import Json
from shared.llm.media.shapes import MediaRequest
from shared.llm.routing.call import CallReport
from shared.runs.log import RunLog
from shared.runs.waiting import check_completed

TEXT, COUNT = {"type": "string"}, {"type": "integer", "minimum": 1}
LIMIT = {"type": "integer", "minimum": 0, "default": 0}
PICTURES = ("input_image", "input_image_2", "input_image_3")
# Each parameter, with the option that it sets.
VISUAL = {
    "aspectRatio": ("aspect_ratio", TEXT),
    "negativePrompt": ("negative_prompt", TEXT),
    "resolution": ("resolution", TEXT),
    "seed": ("seed", {"type": "integer"}),
}
OPTIONS: dict[Kind, dict[str, tuple[str, Json]]] = {
    "image": VISUAL
    | {"size": ("size", TEXT), "quality": ("quality", TEXT), "n": ("n", COUNT | {"maximum": 10})},
    "video": VISUAL
    | {
        "durationSeconds": ("duration", COUNT | {"maximum": 600}),
        "generateAudio": ("generate_audio", {"type": "boolean"}),
    },
    "speech": {
        "voice": ("voice", TEXT),
        "instructions": ("instructions", TEXT),
        "speed": ("speed", {"type": "number", "minimum": 0.25, "maximum": 4}),
    },
    "music": {},
}
INPUTS = {"image": PICTURES, "video": (*PICTURES, "input_video"), "music": PICTURES}
# A pathway's own keys, as the defaults of options.
DEFAULTS = {
    "aspectRatio": "aspect_ratio",
    "aspect_ratio": "aspect_ratio",
    "image_size": "resolution",
}
FAMILIES: dict[str, tuple[Kind, str]] = {
    **{kind: (kind, "") for kind in OPTIONS},
    "image_flux": ("image", "flux"),
    "image_qwen": ("image", "qwen"),
    "image_seedream4": ("image", "seedream"),
    "image_recraft": ("image", "recraft"),
    "image_gemini_25": ("image", "gemini-2.5|flash-image"),
    "image_gemini_3": ("image", "gemini-3"),
    "video_veo": ("video", "veo"),
    "video_seedance": ("video", "seedance"),
}
TRANSCRIBE = {
    "file": "",
    "model": None,
    "language": "",
    "responseFormat": TEXT | {"enum": ["text", "srt", "vtt", "verbose_json"], "default": "text"},
    **dict.fromkeys(("wordTimestamped", "highlightWords"), False),
    **dict.fromkeys(("maxLineWidth", "maxLineCount", "maxWordsPerLine"), LIMIT),
}
LAYOUT = ("wordTimestamped", "highlightWords", "maxLineWidth", "maxLineCount", "maxWordsPerLine")
TRANSCRIBE_SECONDS, SPARE_SECONDS = 3600, 60


def media_pathways(
    jobs: MediaJobs, transcriber: Transcriber, find: Callable[[str], Pathway]
) -> dict[str, Pathway]:
    found = {}
    for name, (kind, family) in FAMILIES.items():
        options = {parameter: schema for parameter, (_, schema) in OPTIONS[kind].items()}
        found[name] = Pathway(
            description=f"Makes {'an image' if kind == 'image' else kind} from text, "
            f"{_with_model(family)}.",
            input_parameters={"model": None, **options, **dict.fromkeys(INPUTS.get(kind, ()))},
            execute=Maker(jobs, name, find),
            timeout=jobs.config.media.job_seconds + SPARE_SECONDS,
        )
    for name, family in (("transcribe", ""), ("transcribe_gemini", "gemini")):
        found[name] = Pathway(
            description=f"Writes down what is said in a recording, {_with_model(family)}.",
            input_parameters=TRANSCRIBE,
            execute=partial(_transcribe, jobs.config, jobs.media_files.links, transcriber, family),
            effect="idempotent",
            timeout=TRANSCRIBE_SECONDS,
        )
    return found


def _with_model(family: str) -> str:
    if not family:
        return "with `model` or the default one"
    names = " or ".join(f"`{name}`" for name in family.split("|"))
    return f"with `model` or the first whose name has {names}"


@dataclass(frozen=True)
class Maker(RunStarter):
    jobs: MediaJobs
    name: str
    find: Callable[[str], Pathway]  # The operator may have changed its model and its defaults.

    buys = True
    checks_keys = False
    reads = tuple(DEFAULTS)

    async def start(
        self, caller: Principal, arguments: Json, log: RunLog, fingerprint: str | None
    ) -> list[str]:
        pathway = self.find(self.name)
        kind, family = FAMILIES[self.name]
        model = _named_model(pathway, arguments) or usual_model(self.jobs.config, kind, family)
        self.jobs.router.makers_for(replace(caller, models=None), model, kind)
        prompt = str(arguments.get("text") or "")
        if not prompt.strip():
            raise InvalidRequest("text: should not be empty", field="text")
        own = pathway.model_extra or {}
        options = {option: own[key] for key, option in DEFAULTS.items() if key in own}
        for parameter, (option, _) in OPTIONS[kind].items():
            if arguments.get(parameter) not in (None, ""):
                options[option] = arguments[parameter]
        task = MediaTask(
            kind=kind,
            model=model,
            prompt=prompt,
            options=options,
            images=list(filter(None, map(arguments.get, PICTURES))),
            videos=list(filter(None, [arguments.get("input_video")])),
            context=arguments.get("contextId") or None,
            pathway=self.name,
        )
        await self.jobs.start(caller, task, log, fingerprint)
        return []

    async def __call__(self, run: PathwayRun) -> str:
        log = await run._completed_run(self, self.jobs.runs)
        run.result_data |= result_data_of(log)
        return check_completed(log).output or ""


async def _transcribe(
    config: Config, links: Links, transcriber: Transcriber, family: str, run: PathwayRun
) -> str:
    args = run.args
    caller = run._invocation.caller
    form = run.args["responseFormat"]
    model = _named_model(run.pathway, args) or usual_transcriber(config, form != "text", family)
    layout = Layout(*(args[name] for name in LAYOUT))
    unrestricted = replace(caller, models=None)
    report = CallReport()
    members = transcriber.router.makers_for(unrestricted, model, "transcription")
    options = {"language": args["language"]} if args["language"] else {}
    if form in ("text", "verbose_json"):
        idle = LAYOUT[form == "verbose_json" :]
        run.warnings += [f"{name}: has no effect on {form}." for name in idle if args[name]]
    if layout.needs_words and form != "text":
        if all(member.config.is_media for member in members):
            options["timestamp_granularities"] = ["segment", "word"]
        else:
            run.warnings.append("This model times no words. In subtitles theirs are estimated.")
    order = MediaRequest("transcription", model, args["text"], options, is_timed=form != "text")
    async with links.named(caller, required(run, "file"), "file") as file:
        transcript = await transcriber.transcribe(
            order, file, unrestricted, report, run._invocation.once
        )
    run.warnings += report.warnings
    if form in ("srt", "vtt"):
        return transcript.subtitles(form, layout)
    return transcript.text if form == "text" else orjson.dumps(transcript.verbose()).decode()


def _named_model(pathway: Pathway, arguments: Json) -> str | None:
    return arguments.get("modelOverride") or pathway.model or arguments.get("model")
