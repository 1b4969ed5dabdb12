"""`cortex deploy check`."""

from zipfile import ZipFile

import pytest
from pathspec import GitIgnoreSpec

from cortex.cli.deploy.project import NEVER, listed
from shared.features.memory.graph import Graph
from shared.features.memory.transfer import exported
from tests.hosts.deploy.conftest import OPENAI, deploy, write
from tests.support.cortex import cortex_command

# Each line of a config, and the start of what is said of it.
UNFIT = [
    ("sqlite: {path: mine.db}", "sqlite: instances share no disk"),
    ("redis: {host: cache.example}", "redis: the template gives"),
    ("keyless: true", "keyless: is for one machine's loopback"),
    ("pathwaysPath: ../elsewhere", "pathwaysPath: is not in the package"),
    ("workspaces: {backend: docker}", "workspaces.backend: a Function app cannot run docker"),
    ("workspace_bash: {default_workspace: .}", "workspace_bash.default_workspace: there is no"),
    ("app_control: {enabled: true}", "app_control.enabled: a Function app has no desktop"),
    ("local_model: some/weights", "local_model: the local model cannot run"),
    ("agent: {name: Clerk}", None),
    ("task_types:", None),
    (
        "- {name: a, description: A, blueprint: ../elsewhere/a.md}",
        "task_types[0].blueprint: is not",
    ),
    ("llm_access:", None),
    ("  default: {provider: local, model: m}", "llm_access.default: Azure cannot reach localhost"),
    ("  providers:", None),
    ("    b: {provider: mistral, model: m}", "llm_access.providers.b: needs MISTRAL_API_KEY"),
    ("providers:", None),
    ("  groq: {api_key: gsk-written-in-the-file}", "providers.groq.api_key: would put a secret"),
    ("tool_servers:", None),
    ("  a: {command: npx, args: [a-server]}", "tool_servers.a.command: Azure has no npx"),
    ("  c: {command: bash, args: [gone.sh]}", "tool_servers.c.args[0]: is not in the package"),
    ("  d: {command: bash, args: [private/x]}", "tool_servers.d.args[0]: is not in the package"),
    ("  e: {command: sh, working_dir: /srv}", "tool_servers.e.working_dir: is not in the package"),
    ("  f: {url: 'http://127.0.0.1:9/mcp'}", "tool_servers.f.url: Azure cannot reach 127.0.0.1"),
    ("  g: {url: 'http://192.168.1.4/mcp'}", "tool_servers.g.url: Azure cannot reach 192.168.1.4"),
    ("  h: {url: 'http://box:8000/mcp'}", "tool_servers.h.url: Azure cannot reach box"),
    ("  fine: {command: python, args: [shop.py]}", None),
]


def test_each_thing_that_cannot_work_is_named_with_its_line(tmp_path):
    files = {"shop.py": "", "private/x": "", ".funcignore": "private", "../elsewhere/a.md": ""}
    config = {"cortex.yaml": "\n".join(line for line, _ in UNFIT)}
    project = write(tmp_path / "mine", config | files)

    done = deploy("check", "--project", project, **OPENAI)

    told = done.stderr.replace(f"{project}/cortex.yaml:", "").splitlines()
    wanted = [f"{number}: {start}" for number, (_, start) in enumerate(UNFIT, 1) if start]
    assert [start for start in wanted if not any(line.startswith(start) for line in told)] == []
    assert (done.returncode, len(told)) == (1, len(wanted)), done.stderr
    assert "gsk-written" not in done.stderr


def test_files_that_cannot_go_are_named(tmp_path):
    files = {"shared/mine.py": "", "pathways/broken.py": "import not_installed_anywhere"}
    files |= {"notes.txt": f"key: {OPENAI['OPENAI_API_KEY']}", ".env": "", "../outside": ""}
    project = write(tmp_path / "mine", files)
    (project / "link").symlink_to(tmp_path / "outside")
    (project / "alias").symlink_to(project / ".env")

    told = deploy("check", "--project", project, **OPENAI).stderr

    assert f"{project}/shared: is hidden in the package by Cortex's own" in told
    assert f"{project}/notes.txt: holds the value of OPENAI_API_KEY" in told
    assert f"{project}/link: is not a plain file of the project" in told
    assert f"{project}/alias: is a link to a file that stays here" in told
    assert "broken.py:1" in told


def test_variables_that_cannot_go_are_named(tmp_path):
    config = """entityConfig:
  a: {instructions: "${UNSET} ${EMPTY} ${HOME} ${Twin} ${TWIN} ${HUGE}"}
llm_access:
  default: {provider: openai, model: m, api_key_env_var: MY_KEY}
"""
    project = write(tmp_path, {"cortex.yaml": config})
    env = {"EMPTY": "", "Twin": "1", "TWIN": "2", "HUGE": "x" * 30_000}

    told = deploy("check", "--project", project, "--variables", "IN_CODE", **env).stderr

    for name in ("UNSET", "EMPTY"):
        assert f"cortex.yaml:2: entityConfig.a.instructions: the variable {name} is not set" in told
    assert "cortex.yaml:4: llm_access.default.api_key_env_var: the variable MY_KEY is not" in told
    assert "--variables: the variable IN_CODE is not set" in told
    assert "HOME: has its own value on Azure" in told
    assert "Twin: is one name with TWIN in Key Vault" in told
    assert "HUGE: is over Key Vault's 25 KB" in told


@pytest.mark.parametrize(
    ("env", "said"),
    [
        ({}, "the local model cannot run"),
        ({"OLLAMA_URL": "http://localhost:11434"}, "OLLAMA_URL: providers.ollama.base_url: Azure"),
        (OPENAI | {"WORKSPACE_BACKEND": "docker"}, "For Key Vault: OPENAI_API_KEY."),
        (
            {
                "DEPLOY_AZURE_OPENAI_ID": "/subscriptions/s",
                "DEFAULT_MODEL_NAME": "azure/gpt-5",
                "AZURE_OPENAI_API_KEY": "not-needed",
            },
            "For Key Vault: DEFAULT_MODEL_NAME.",
        ),
    ],
)
def test_with_no_config_a_provider_is_all_that_it_takes(tmp_path, env, said):
    done = deploy("check", "--project", tmp_path, **env)

    assert said in done.stdout + done.stderr
    assert done.returncode == ("Key Vault" not in said)


def test_a_missing_project_or_checkout_is_named(tmp_path):
    assert deploy("check", "--project", "nowhere").stderr == "There is no project at nowhere.\n"
    assert "top of Cortex's checkout" in deploy("check", checkout=tmp_path).stderr


def test_exports_keys_and_what_an_inner_gitignore_lists_stay_here(tmp_path):
    files = {"a.zip.key": "", "id.pem": "", "in/.gitignore": "/own.json", "in/own.json": ""}
    project = write(tmp_path, files | {"own.json": ""})
    with ZipFile(project / "a.zip", "w") as export:
        export.writestr("documents.jsonl", "")

    assert [*map(str, listed(project, GitIgnoreSpec.from_lines(NEVER)))] == [
        "own.json",
        "in/.gitignore",
    ]


def test_what_the_commands_write_of_the_store_stays_here(tmp_path):
    for command in (
        "keys create",
        "backup all.zip",
        "export tenant.zip",
        "users export ann ann.zip",
    ):
        done = cortex_command(tmp_path, *command.split())
        assert done.returncode == 0, done.stderr
    with ZipFile(tmp_path / "own.zip", "w") as own:
        own.writestr("tests/user.json", "")
    (tmp_path / "memory.jsonl").write_bytes(b"".join(exported(Graph())))

    assert len([*tmp_path.glob("*.zip")]) == 4
    assert [*map(str, listed(tmp_path, GitIgnoreSpec.from_lines(NEVER)))] == ["own.zip"]


def test_origins_that_azure_has_not_been_told_are_named_with_the_command(tmp_path):
    project = write(tmp_path, {"cortex.yaml": "cors_origins: [https://a.example/]"})

    untold = deploy("check", "--project", project, **OPENAI)
    told = deploy("check", "--project", project, CORTEX_CORS_ORIGINS="https://a.example", **OPENAI)

    assert "cortex.yaml:1: cors_origins: Azure must be told" in untold.stderr
    assert "azd env set CORTEX_CORS_ORIGINS 'https://a.example'" in untold.stderr
    assert (untold.returncode, told.returncode) == (1, 0)
