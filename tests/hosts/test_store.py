"""One contract, on every back end."""

import asyncio
import random
import time

import pytest

from shared.core.errors import InvalidRequest, NotFound, TooLarge, Unavailable
from shared.storage.documents import MAX_BODY_BYTES, AlreadyExists, Stale
from shared.storage.formats import Format
from shared.storage.log import Log
from tests.support.emulators import Emulators
from tests.support.flaky import HANGS_UP, THROTTLED, TIMES_OUT, FlakyProxy
from tests.support.loopback import serving
from tests.support.processes import free_port
from tests.support.stores import store_of

P = "tenant/things"


@pytest.fixture(params=["local", "azure", "redis"])
def settings(request, tmp_path):
    if request.param == "azure":
        return request.getfixturevalue("emulators").settings()
    local = {"CORTEX_DATA_DIR": str(tmp_path / "data")}
    if request.param == "redis":
        return local | {
            "redis": {"url": request.getfixturevalue("redis_url"), "key_prefix": f"{tmp_path}:"}
        }
    return local


@pytest.fixture
async def store(settings):
    async with store_of(settings) as store:
        yield store


@pytest.fixture
def documents(store):
    return store.documents


async def ids(documents, **bounds):
    return [document.id for document in await documents.scan(P, **bounds)]


async def test_a_body_comes_back_exactly(documents):
    body = {"z": 2**62 + 1, "id": "é€😀\0", "a": [None, 1.5, {"_etag": True}]}

    etag = await documents.create(P, "a", body)

    found = await documents.get(P, "a")
    assert (found.id, list(found.body.items()), found.etag) == ("a", list(body.items()), etag)
    assert await documents.get("other/things", "a") is None


async def test_any_text_is_an_id_and_ids_keep_their_order(documents):
    keys = ["a/b", "a b ", "a#?", "a\\b", "a\n", "a%2F", "a~2F", "..", "A", "a", "é", "' OR 1=1"]
    for key in keys:
        await documents.create(P, key, {"key": key})

    assert await ids(documents) == sorted(keys)
    assert [(await documents.get(P, key)).body["key"] for key in keys] == keys


async def test_one_of_twenty_creators_wins_even_across_connections(documents, settings):
    async with store_of(settings) as second:
        await documents.get(P, "opened")
        creators = [
            (documents, second.documents)[n % 2].create(P, "a", {"n": n}) for n in range(20)
        ]
        outcomes = await asyncio.gather(*creators, return_exceptions=True)

    (winner,) = (n for n, outcome in enumerate(outcomes) if not isinstance(outcome, AlreadyExists))
    assert (await documents.get(P, "a")).body == {"n": winner}


async def test_replace_and_delete_need_the_current_etag(documents):
    first = await documents.create(P, "a", {"n": 1})
    second = await documents.replace(P, "a", {"n": 2}, first)

    with pytest.raises(Stale):
        await documents.replace(P, "a", {"n": 3}, first)
    with pytest.raises(Stale):
        await documents.delete(P, "a", first)
    assert (await documents.get(P, "a")).body == {"n": 2}

    await documents.delete(P, "a", second)
    await documents.delete(P, "a")
    with pytest.raises(Stale):
        await documents.replace(P, "a", {"n": 4}, second)


async def test_upsert_creates_then_overwrites(documents):
    assert await documents.upsert(P, "a", {"n": 1}) != await documents.upsert(P, "a", {"m": 2})
    assert (await documents.get(P, "a")).body == {"m": 2}


async def test_concurrent_increments_all_count(documents):
    totals = await asyncio.gather(
        *(documents.increment(P, "a", {"n": 1, "x": 0.5}) for _ in range(20))
    )

    assert sorted(total["n"] for total in totals) == list(range(1, 21))
    assert (await documents.get(P, "a")).body == {"n": 20, "x": 10}


async def test_a_scan_keeps_to_its_partition_bounds_and_limit(documents):
    for key in "edcba":
        await documents.create(P, key, {})
    await documents.create("other/things", "c2", {})

    assert await ids(documents, after="a", before="e") == ["b", "c", "d"]
    assert await ids(documents, after="a", limit=2) == ["b", "c"]
    assert await ids(documents, before="e", limit=2, descending=True) == ["d", "c"]


async def test_an_expired_document_is_a_missing_one(documents, monkeypatch):
    etag, *_ = [await documents.create(P, key, {"n": 5}, ttl=60) for key in "abc"]
    await documents.create(P, "d", {})
    assert await ids(documents) == ["a", "b", "c", "d"]

    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 61)

    assert await documents.get(P, "a") is None
    assert await ids(documents, limit=2) == ["d"]
    with pytest.raises(Stale):
        await documents.replace(P, "a", {}, etag)
    assert await documents.increment(P, "b", {"n": 1}) == {"n": 1}
    await documents.create(P, "c", {})
    assert await ids(documents) == ["b", "c", "d"]


async def test_what_cosmos_would_refuse_is_refused_everywhere(documents):
    with pytest.raises(TooLarge):
        await documents.create(P, "a", {"text": "x" * MAX_BODY_BYTES})
    with pytest.raises(InvalidRequest):
        await documents.upsert(P, "é" * 128, {})


async def test_a_blob_streams_in_and_out_and_a_broken_stream_puts_nothing(store):
    value = random.Random(1).randbytes(9 * 2**20)

    async def pieces(data, failure=None):
        for start in range(0, len(data), 700_000):
            yield data[start : start + 700_000]
        if failure:
            raise failure

    for data in (b"", value):
        assert await store.blobs.put_stream("tenant/s", pieces(data)) == len(data)
        assert b"".join([piece async for piece in store.blobs.get_stream("tenant/s")]) == data
    with pytest.raises(InvalidRequest):
        await store.blobs.put_stream("tenant/s", pieces(value[::-1], InvalidRequest("Cut.")))
    assert await store.blobs.get("tenant/s") == value
    with pytest.raises(NotFound):
        await anext(store.blobs.get_stream("tenant/none"))


async def test_blobs_are_put_replaced_and_deleted(store):
    data = bytes(range(256)) * 20_000
    assert await store.blobs.get("tenant/a.bin") is None

    for value in (b"", data):
        await store.blobs.put("tenant/a.bin", value)
        assert await store.blobs.get("tenant/a.bin") == value

    await store.blobs.delete("tenant/a.bin")
    await store.blobs.delete("tenant/a.bin")
    assert await store.blobs.get("tenant/a.bin") is None


@pytest.mark.parametrize("path", ["../a", "tenant/../a", "/tenant/a", "alone", "t/a\\b", "t/a\n"])
async def test_a_blob_path_cannot_leave_its_tenant(store, path):
    with pytest.raises(InvalidRequest):
        await store.blobs.put(path, b"")


async def test_a_tenants_partitions_blobs_and_expiries_can_be_listed(store):
    documents = store.documents
    assert (await documents.partitions("a"), await store.blobs.sizes("a")) == ([], {})
    for partition in ("a/y", "a/x/1", "ab/x", "_system/z"):
        await documents.upsert(partition, "kept", {})
        await store.blobs.put(f"{partition}/blob", b"12")
    await documents.upsert("a/y", "passing", {}, ttl=100)

    assert await documents.partitions("a") == ["a/x/1", "a/y"]
    assert await documents.partitions("") == ["_system/z", "a/x/1", "a/y", "ab/x"]
    assert await store.blobs.sizes("a") == {"a/y/blob": 2, "a/x/1/blob": 2}
    kept, passing = await documents.scan("a/y")
    assert (kept.expires, await documents.get("a/y", "passing")) == (None, passing)
    assert passing.expires == pytest.approx(time.time() + 100, abs=30)


async def test_partitions_are_listed_past_the_first_page(documents, monkeypatch):
    monkeypatch.setattr("shared.storage.cosmos.NAMES_PER_PAGE", 2)
    names = [f"a/{n}" for n in range(7)]
    for name in names:
        await documents.upsert(name, "id", {})

    assert await documents.partitions("a") == names


async def test_a_log_keeps_the_winners_large_entry(store):
    log, large = Log(store, P, Format("note")), "x" * 3_000_000

    assert await log.append(1, {"text": large})
    assert not await log.append(1, {"text": large + "lost"})

    assert await log.read(0, 10) == [{"text": large}]


async def test_old_entries_are_upgraded_and_newer_ones_refused(store):
    old = Log(store, P, Format("note"))
    new = Log(store, P, Format("note", [lambda body: {"lines": [body["text"]]}]))
    await old.append(1, {"text": "a"})
    await new.append(2, {"lines": ["b"]})

    assert await new.read(0, 10) == [{"lines": ["a"]}, {"lines": ["b"]}]
    with pytest.raises(Unavailable, match="Upgrade Cortex"):
        await old.read(0, 10)


@pytest.fixture
async def flaky(emulators):
    cosmos, blobs = FlakyProxy(emulators.cosmos_port, 429), FlakyProxy(emulators.blob_port, 503)
    with serving(cosmos.handle) as cosmos_url, serving(blobs.handle) as blob_url:
        ports = (int(url.rpartition(":")[2]) for url in (cosmos_url, blob_url))
        async with store_of(Emulators(*ports).settings()) as store:
            await store.documents.get(P, "opened")
            await store.blobs.put("tenant/opened", b"")
            yield store, cosmos, blobs


@pytest.mark.parametrize("letter", ["ж", "😀", "\\"])
async def test_the_largest_document_fits_in_cosmos_in_any_script(flaky, letter):
    store, _, _ = flaky
    body = {"text": letter * (899_000 // max(2, len(letter.encode())))}

    await store.documents.create(P, "large", body)

    assert (await store.documents.get(P, "large")).body == body


@pytest.mark.parametrize("faults", [[THROTTLED] * 70, [TIMES_OUT], [HANGS_UP], [TIMES_OUT] * 2])
@pytest.mark.slow
async def test_a_write_counts_once_through_faults(flaky, faults):
    store, cosmos, _ = flaky

    async def despite_faults(write):
        cosmos.faults = list(faults)
        result = await write
        assert not cosmos.faults
        return result

    etag = await despite_faults(store.documents.create(P, "a", {"n": 1}))
    etag = await despite_faults(store.documents.replace(P, "a", {"n": 2}, etag))
    assert (await store.documents.get(P, "a")).etag == etag
    assert await despite_faults(store.documents.increment(P, "a", {"n": 1})) == {"n": 3}
    with pytest.raises(AlreadyExists):
        await despite_faults(store.documents.create(P, "a", {"n": 9}))
    await despite_faults(store.documents.delete(P, "a"))
    assert await ids(store.documents) == []


async def test_an_increment_that_timed_out_counts_once_though_another_followed(flaky):
    store, cosmos, _ = flaky
    loop = asyncio.get_running_loop()
    cosmos.faults = [TIMES_OUT]
    cosmos.meanwhile = lambda: asyncio.wrap_future(
        asyncio.run_coroutine_threadsafe(store.documents.increment(P, "a", {"n": 10}), loop)
    )

    assert await store.documents.increment(P, "a", {"n": 1}) == {"n": 11}


@pytest.mark.parametrize("fault", [THROTTLED, TIMES_OUT, HANGS_UP])
async def test_a_blob_is_put_through_faults(flaky, fault):
    store, _, blobs = flaky
    blobs.faults = [fault]

    await store.blobs.put("tenant/a", b"whole")

    assert (await store.blobs.get("tenant/a"), blobs.faults) == (b"whole", [])


async def test_a_store_that_is_down_or_damaged_is_unavailable(tmp_path):
    (tmp_path / "cortex.db").write_text("This is no database." * 100)
    down = Emulators(free_port(), free_port()).settings()

    for settings in (down, {"CORTEX_DATA_DIR": str(tmp_path)}):
        async with store_of(settings) as store:
            with pytest.raises(Unavailable):
                await store.documents.get(P, "a")
