"""Ingestion that is cancelled, fails, meets a limit, or is cut short."""

import openai
import pytest

from shared.config.knowledge import KnowledgeLimits
from shared.features.knowledge import commits, records, service
from shared.storage.folder import FolderBlobs
from tests.support.knowledge import Embedder, blobs_holding, fill, found, upload
from tests.support.processes import eventually


@pytest.fixture(scope="module")
def embedder(provider):
    return Embedder(provider)


@pytest.fixture(scope="module")
def cortex(start_cortex, tmp_path_factory, embedder):
    config = embedder.config | {"lease_seconds": 3}
    with (
        pytest.MonkeyPatch.context() as patch,
        start_cortex(tmp_path_factory.mktemp("ingestion"), config) as cortex,
    ):
        patch.setattr(service, "KnowledgeLimits", lambda: KnowledgeLimits(max_chunks=3))
        yield cortex


@pytest.fixture
def client(cortex, embedder):
    embedder.status, embedder.held_word = 200, None
    embedder.texts.clear()
    embedder.release.clear()
    yield cortex.openai
    embedder.release.set()


def statuses(client, base):
    files = client.vector_stores.files.list(base.id)
    return {
        file.filename: file.last_error.message if file.last_error else file.status for file in files
    }


def test_a_cancelled_batch_stops_and_its_files_can_be_added_again(client, embedder):
    base, _ = fill(client, {"kept.md": "Tea."})
    embedder.held_word = "Slow"
    batches, file = client.vector_stores.file_batches, upload(client, "slow.md", "Slow.")
    batch = batches.create(base.id, file_ids=[file])
    eventually(lambda: "Slow." in embedder.texts)
    assert client.vector_stores.retrieve(base.id).status == batch.status == "in_progress"

    cancelled = batches.cancel(batch.id, vector_store_id=base.id)

    assert (cancelled.status, cancelled.file_counts.cancelled) == ("cancelled", 1)
    embedder.release.set()
    assert found(client, base, "slow") == ["kept.md"]
    assert batches.create_and_poll(base.id, file_ids=[file]).status == "completed"
    assert found(client, base, "slow")[0] == "slow.md"


def test_a_file_that_is_deleted_while_it_is_read_is_never_stored(client, embedder, cortex):
    base, embedder.held_word = client.vector_stores.create(name="help"), "Ephemeral"
    file = upload(client, "a.md", "Ephemeral.")
    batch = client.vector_stores.file_batches.create(base.id, file_ids=[file])
    eventually(lambda: embedder.texts)

    client.files.delete(file)
    embedder.release.set()

    run = cortex.finished(batch.run_id)
    assert (run["status"], run["title"]) == ("completed", "Add 1 file to help")
    assert (statuses(client, base), blobs_holding(cortex.folder, "Ephemeral")) == ({}, [])


def test_a_file_that_is_added_again_is_not_embedded_again(client, embedder):
    base, ids = fill(client, {"a.md": "Tea."})

    client.vector_stores.file_batches.create_and_poll(base.id, file_ids=[ids["a.md"]])

    assert embedder.texts == ["Tea."]


def test_an_embedder_that_fails_fails_the_files_with_its_reason(client, embedder):
    embedder.status = 400

    base, _ = fill(client, {"a.md": "Tea."})

    assert statuses(client, base)["a.md"].startswith("a.md: was not read.")
    assert "Out of order" in statuses(client, base)["a.md"]


def test_a_base_takes_no_more_than_its_limit(client):
    two = "# A\nOne.\n# B\nTwo."

    base, _ = fill(client, {"a.md": two, "b.md": two, "c.md": "Three."})

    why = "b.md: would take the base over its limit of 3 chunks."
    assert statuses(client, base) == {"a.md": "completed", "b.md": why, "c.md": "completed"}
    with pytest.raises(openai.APIStatusError, match="is at its limit of 3 chunks"):
        client.vector_stores.files.create(base.id, file_id=upload(client, "d.md", "Four."))


def test_the_sweep_deletes_the_text_that_a_removal_cut_short_left(client, cortex, monkeypatch):
    base, ids = fill(client, {"gone.md": "Xylophone.", "kept.md": "Tea."})

    async def fail(*_):
        raise OSError

    with monkeypatch.context() as outage:
        outage.setattr(commits, "ABANDONED_SECONDS", 0)
        outage.setattr(FolderBlobs, "delete", fail)
        with pytest.raises(openai.InternalServerError):
            client.vector_stores.files.delete(ids["gone.md"], vector_store_id=base.id)
        assert blobs_holding(cortex.folder, "Xylophone")

    eventually(lambda: not blobs_holding(cortex.folder, "Xylophone"))
    assert found(client, base, "tea") == ["kept.md"]


def test_a_base_that_is_not_used_expires_and_is_emptied(client, cortex, monkeypatch):
    base, _ = fill(client, {"a.md": "The gate code is marmalade."})
    monkeypatch.setattr(records, "DAY_SECONDS", 1e-6)

    client.vector_stores.update(base.id, expires_after={"anchor": "last_active_at", "days": 1})

    assert client.vector_stores.retrieve(base.id).status == "expired"
    with pytest.raises(openai.BadRequestError, match="has expired"):
        found(client, base, "gate")
    eventually(lambda: not blobs_holding(cortex.folder, "marmalade"))
