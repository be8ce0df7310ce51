"""Downloads, against loopback servers only."""

import hashlib
import io
import shutil
import ssl
import time
import zipfile

import httpx
import pytest
from driving import cli, made, run_here, states
from mirror import Handler, mirror_settings, serving, socks_proxy, write_mirror

from vqg.storage.parquet import read_rows
from vqg.storage.workspace import Workspace
from vqg.tasks.fetch import archives, datasets, http, web
from vqg.tasks.fetch.archives import Archive, Archives, unpack
from vqg.tasks.fetch.links import Link
from vqg.tasks.fetch.photographs import PhotographFetcher
from vqg.tasks.fetch.scenes import Scene
from vqg.tasks.fetch.settings import FetchSettings
from vqg.tasks.readers.release import is_listing
from vqg_models.errors import VqgError


def jpeg(number):
    Scene.numbered(number).draw().save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(http, "FIRST_BACKOFF", 0.01)
    (tmp_path / "site").mkdir()
    for number in range(30):
        (tmp_path / f"site/{number}.jpg").write_bytes(jpeg(number))
    with serving(tmp_path / "site") as running:
        yield running


@pytest.fixture
def fetch(server, tmp_path):
    def fetched(names, *, optional=False, **settings):
        links = [Link(name, f"{server.url}/{name}", server.url, optional=optional) for name in names]
        rows = PhotographFetcher(Workspace(tmp_path / "w"), FetchSettings(**settings)).fetch(links)
        return {row["image_id"]: (row["outcome"], row["detail"]) for row in rows}

    return fetched


GOOD = [f"{number}.jpg" for number in range(30)]


def drip(request):
    request.reply(length=10**5)
    for _ in range(100):
        request.wfile.write(b"x")
        time.sleep(0.05)


FAULTS = {
    "gone": (lambda request: request.reply(status=404), "dead", "HTTP 404"),
    "html": (lambda request: request.reply(b" <html>", Content_Type="image/jpeg"), "refused", "a web page"),
    "cut-file": (lambda request: request.reply(jpeg(1)[:2000]), "refused", "damaged"),
    "cut-transfer": (lambda request: request.reply(jpeg(1)[:2000], length=9000), "passing", "RemoteProtocolError"),
    "removed": (lambda request: request.reply(status=302, Location="/photo_unavailable.png"), "refused", "placeholder"),
    "loop": (lambda request: request.reply(status=302, Location="/loop"), "dead", "too many redirects"),
    "ftp": (lambda request: request.reply(status=302, Location="ftp://127.0.0.1/x"), "refused", "not an http"),
    "large": (lambda request: request.reply(length=10**9), "refused", "larger than"),
    "large-unsaid": (lambda request: request.reply(b"x" * 300_000, length=""), "refused", "larger than"),
    "drip": (drip, "passing", "no whole answer"),
    "busy": (lambda request: request.reply(status=503), "passing", "HTTP 503"),
}


def test_each_fault_is_recorded_and_only_passing_ones_are_asked_again(server, fetch):
    server.faults = {f"/{name}": play for name, (play, *_) in FAULTS.items()}
    outcomes = fetch([*GOOD, *FAULTS], deadline=2, max_megabytes=0.2)
    for name, (_, outcome, detail) in FAULTS.items():
        assert (outcomes[name][0], detail in outcomes[name][1]) == (outcome, True), outcomes[name]
    assert {outcomes[name] for name in GOOD} == {("ok", "")}
    assert (server.asked["/busy"], server.asked["/gone"]) == (3, 1)
    server.asked.clear()
    server.everything = lambda request: request.reply(jpeg(100 + len(request.path)))
    assert fetch([*GOOD, *FAULTS], max_megabytes=0.2)["busy"] == ("ok", "")
    assert set(server.asked) == {"/cut-transfer", "/drip", "/busy"}


def test_one_picture_from_many_addresses_is_a_placeholder(server, fetch):
    server.everything = lambda request: request.reply(jpeg(1))
    assert {outcome for outcome, _ in fetch(GOOD[:6]).values()} == {"refused"}


def test_retry_after_is_honoured(server, fetch):
    server.faults["/1.jpg"] = lambda request: (
        Handler.file(request) if server.asked["/1.jpg"] > 1 else request.reply(status=429, Retry_After=1)
    )
    assert fetch(["1.jpg"]) == {"1.jpg": ("ok", "")}
    assert server.times[1] - server.times[0] >= 1


def test_a_host_gets_several_requests_at_once_but_no_more_than_its_limit(server, fetch):
    busy, most = [], []

    def slow(request):
        busy.append(0)
        time.sleep(0.1)
        most.append(len(busy))
        busy.pop()
        Handler.file(request)

    server.everything = slow
    fetch(GOOD, per_host=3)
    assert max(most) == 3


OUTAGES = [lambda request: request.connection.close(), lambda request: request.reply(b"<html>Log in")]


@pytest.mark.parametrize("outage", OUTAGES)
def test_an_outage_is_an_error_and_records_no_dead_link(server, fetch, outage):
    fetch(GOOD[:5])
    server.everything = outage
    for _ in range(4):
        with pytest.raises(VqgError, match="looks like an outage"):
            fetch(GOOD, attempts=1)
    server.everything = None
    assert set(fetch(GOOD).values()) == {("ok", "")}


@pytest.mark.parametrize("outage", OUTAGES)
def test_an_outage_of_optional_photographs_stops_nothing_and_records_no_dead_link(server, fetch, outage):
    fetch(GOOD[:5], optional=True)
    server.everything = outage
    for _ in range(4):
        outcomes = fetch(GOOD, optional=True, attempts=1)
        assert [outcome for outcome, _ in outcomes.values()] == ["ok"] * 5 + ["passing"] * 25
    server.everything = None
    assert set(fetch(GOOD, optional=True).values()) == {("ok", "")}


def test_a_host_that_limits_each_run_gives_everything_in_the_end(server, fetch):
    def five_a_run(request):
        if server.asked.total() > 5:
            return request.reply(status=429)
        return Handler.file(request)

    server.everything = five_a_run
    for run in range(1, 7):
        server.asked.clear()
        outcomes = [outcome for outcome, _ in fetch(GOOD, optional=True, attempts=1, per_host=1).values()]
        assert (outcomes.count("ok"), outcomes.count("passing")) == (5 * run, 30 - 5 * run)
        assert server.asked.total() <= 12


def test_an_optional_link_that_never_answers_is_given_up(server, fetch):
    server.faults["/gone"] = lambda request: request.connection.close()
    assert [fetch(["gone"], optional=True)["gone"][0] for _ in range(3)] == ["passing", "passing", "dead"]


@pytest.fixture
def web_links(server, tmp_path, monkeypatch):
    """Fetches links to any host from the loopback server, which plays a proxy. No name is looked up."""
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "")

    def fetched(urls, **settings):
        fetcher = PhotographFetcher(Workspace(tmp_path / "w"), FetchSettings(private_addresses=True, **settings))
        return fetcher.fetch([Link(url, url, url, optional=True) for url in urls])

    return fetched


def test_flickr_is_one_host_and_is_asked_only_for_the_listed_addresses(server, web_links):
    busy, most = [], []

    def flickr(request):
        busy.append(0)
        time.sleep(0.03)
        most.append(len(busy))
        busy.pop()
        request.reply(jpeg(int(request.path.split("/")[3])), 200 if "_o." in request.path else 404)

    server.everything = flickr
    urls = [f"http://farm{number}.staticflickr.com/{number}/12_ab_o.png" for number in range(12)]
    assert {row["outcome"] for row in web_links(urls, flickr_per_second=100, per_host=2)} == {"ok"}
    assert set(server.asked) == set(urls)
    assert max(most) <= 2


def test_flickr_is_paced(server, web_links):
    server.everything = lambda request: request.reply(status=404)
    web_links([f"http://c{number}.staticflickr.com/1_ab_z.jpg" for number in range(4)], flickr_per_second=5)
    assert server.times[-1] - server.times[0] >= 0.3


def test_a_contact_is_sent_and_reopens_links_that_were_turned_away(server, web_links):
    def wikimedia(request):
        return request.reply(jpeg(1), 200 if "me@mail.invalid" in request.headers["User-Agent"] else 403)

    server.everything = wikimedia
    urls = ["http://upload.wikimedia.invalid/a.jpg"]
    assert [web_links(urls, contact=contact)[0]["outcome"] for contact in (None, "me@mail.invalid")] == ["dead", "ok"]


def test_a_tls_fault_in_a_read_costs_only_its_own_link(server, fetch, monkeypatch):
    real = httpx.Response.aiter_bytes

    async def faulty(response):
        async for chunk in real(response):
            if response.url.path == "/3.jpg":
                raise ssl.SSLError("decryption failed or bad record mac")
            yield chunk

    monkeypatch.setattr(httpx.Response, "aiter_bytes", faulty)
    assert fetch(GOOD) == dict.fromkeys(GOOD, ("ok", "")) | {"3.jpg": ("passing", "SSLError")}


def test_downloads_go_through_a_socks_proxy(server, fetch, monkeypatch):
    with socks_proxy(server) as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("all_proxy", proxy.url)
        assert (fetch(["1.jpg"]), proxy.connections) == ({"1.jpg": ("ok", "")}, 1)


def test_a_local_run_works_with_a_socks_proxy_set(server, scenes, tmp_path):
    with socks_proxy(server) as proxy:
        proxies = {"ALL_PROXY": proxy.url, "all_proxy": proxy.url.replace("socks5", "socks")}
        result = cli("run", "demo", "--data", scenes, "--until", "merge", "-w", tmp_path / "w", **proxies)
    assert ("test photographs" in result.stderr, proxy.connections) == (True, 0)


def test_many_dead_links_are_no_outage(fetch):
    outcomes = fetch([*GOOD[:3], *(f"gone{number}" for number in range(40))])
    assert [outcome for outcome, _ in outcomes.values()] == ["ok"] * 3 + ["dead"] * 40


def test_a_link_from_a_public_source_may_not_lead_somewhere_private(server, tmp_path, monkeypatch):
    real = web.Web._is_private

    async def with_a_public_origin(self, url):
        return url.path != "/public" and await real(self, url)

    monkeypatch.setattr(web.Web, "_is_private", with_a_public_origin)
    (row,) = PhotographFetcher(Workspace(tmp_path / "w"), FetchSettings()).fetch(
        [Link("a", f"{server.url}/1.jpg", f"{server.url}/public")]
    )
    assert (row["outcome"], server.asked) == ("refused", {})


@pytest.fixture
def archive(server):
    with zipfile.ZipFile(server.root / "a.zip", "w") as file:
        file.writestr("../../escape/coco_val_all.csv", "x" * 300_000)
        file.writestr("/absolute.txt", "x")
    return Archive(f"{server.url}/a.zip", 1, hashlib.sha256((server.root / "a.zip").read_bytes()).hexdigest())


def test_an_archive_resumes_by_range_and_is_fetched_once(server, archive, tmp_path):
    content, store = (server.root / "a.zip").read_bytes(), Archives(Workspace(tmp_path / "w"), 3)
    server.faults["/a.zip"] = lambda request: (
        Handler.file(request) if "Range" in request.headers else request.reply(content[:1000], length=len(content))
    )
    for _ in range(2):
        store.fetch([archive])
    assert (store.path(archive).read_bytes(), server.ranges[-1], server.asked["/a.zip"]) == (content, 1000, 2)


def test_an_archive_is_given_up_only_after_tries_that_got_no_further(server, archive, tmp_path):
    def a_little_then_nothing(request):
        request.reply(b"x" * 10 if server.asked["/a.zip"] <= 4 else b"", 206, length=1000)

    server.faults["/a.zip"] = a_little_then_nothing
    with pytest.raises(VqgError, match="What came so far is kept"):
        Archives(Workspace(tmp_path / "w"), 3).fetch([archive])
    assert server.asked["/a.zip"] == 4 + 3


def test_a_wrong_hash_and_a_small_disk_are_refused(server, archive, tmp_path):
    store = Archives(Workspace(tmp_path / "w"), 3)
    with pytest.raises(VqgError, match=r"need about .* GB free"):
        store.fetch([archive], shutil.disk_usage(tmp_path).total)
    assert not server.asked
    with pytest.raises(VqgError, match="has the hash"):
        store.fetch([Archive(archive.url, 1, "0" * 32)])
    assert not list(store.folder.iterdir())


def test_no_entry_leaves_its_folder_or_unpacks_past_the_limit(server, archive, tmp_path, monkeypatch):
    before = set(tmp_path.rglob("*"))
    unpack(server.root / "a.zip", is_listing, tmp_path / "out")
    assert set(tmp_path.rglob("*")) - before == {tmp_path / "out", tmp_path / "out/coco_val_all.csv"}
    monkeypatch.setattr(archives, "MAX_TABLE_BYTES", 1000)
    with pytest.raises(VqgError, match="past the limit"):
        unpack(server.root / "a.zip", is_listing, tmp_path / "out")


def test_a_preset_runs_from_a_mirror_with_photographs_read_in_place(workspace, scenes, tmp_path):
    local = read_rows(made(run_here(workspace, scenes), "merge") / "questions.parquet")
    with serving(tmp_path / "mirror") as server:
        settings = mirror_settings(server, write_mirror(scenes, tmp_path / "mirror"))
        execution = run_here(workspace, None, *settings)
        assert not [path for path in server.asked if "COCO_" in path]
        server.asked.clear()
        assert run_here(workspace, None, *settings).built == []
        next(workspace.downloads.glob("photographs/*/*")).unlink()
        assert states(workspace, None, *settings)["fetch"] == ("stale", "1 downloads are missing or damaged")
        assert (run_here(workspace, None, *settings).built, len(server.asked)) == (["fetch"], 1)
    assert read_rows(made(execution, "merge") / "questions.parquet") == local
    assert made(execution, "score vae N1-5").facts["results"]


def test_links_still_to_retry_stop_no_stage_and_are_asked_for_later(scenes, tmp_path, caplog):
    workspace = Workspace(tmp_path / "w")
    with serving(tmp_path / "mirror") as server:
        settings = [*mirror_settings(server, write_mirror(scenes, tmp_path / "mirror")), "fetch.attempts=1"]
        limited = [f"/flickr/{path.name}" for path in scenes.glob("flickr/*__1.jpg")]
        server.faults = dict.fromkeys(limited, lambda request: request.reply(status=429))
        first = made(run_here(workspace, None, *settings, until="merge"), "fetch")
        assert first.facts["to_retry"] >= len(limited)
        assert "photographs are missing, and the run goes on" in caplog.text
        assert states(workspace, None, *settings)["fetch"][0] == "fresh"
        server.faults = {}
        settings.append("fetch.retry_hours=0")
        assert run_here(workspace, None, *settings, only="vocab").built == ["vocab"]
        assert made(run_here(workspace, None, *settings, until="fetch"), "fetch").facts["to_retry"] == 0


@pytest.mark.parametrize("moved", [lambda request: request.reply(status=404), lambda request: request.reply(b"<html>")])
def test_without_vqgs_archive_both_ways_on_are_named_and_work(scenes, tmp_path, moved):
    def datasets_of(*settings):
        merged = made(run_here(workspace, None, *settings, until="merge"), "merge")
        return {row["dataset"] for row in merged.facts["splits"]}

    workspace = Workspace(tmp_path / "w")
    by_hand = workspace.downloads / "archives" / datasets.VQG
    with serving(tmp_path / "mirror") as server:
        settings = mirror_settings(server, write_mirror(scenes, tmp_path / "mirror"))
        server.faults[f"/{datasets.VQG}"] = moved
        with pytest.raises(VqgError, match=r"fetch\.vqg_mirror.*fetch\.vqg=false") as raised:
            datasets_of(*settings)
        assert str(by_hand) in str(raised.value)
        assert datasets_of(*settings, "fetch.vqg=false") == {"vqa"}
        shutil.copy(server.root / datasets.VQG, by_hand)
        assert "vqg-coco" in datasets_of(*settings)


def test_max_images_fetches_only_what_it_needs(scenes, tmp_path):
    with serving(tmp_path / "mirror") as server:
        settings = mirror_settings(server, write_mirror(scenes, tmp_path / "mirror"))
        execution = run_here(Workspace(tmp_path / "w"), None, *settings, "data.max_images=40", until="merge")
    removed = {total["check"]: total["removed"] for total in made(execution, "merge").facts["audit"]}
    assert removed["missing"] <= 2 and removed["max_images"] > 100
    assert read_rows(made(execution, "merge") / "unpictured.parquet")
    assert sum(path.endswith(".jpg") for path in server.asked) == 40
    assert not [path for path in server.asked if path.startswith("/zips")]


def test_a_users_table_may_link_to_photographs(server, tmp_path):
    (tmp_path / "t.csv").write_text(
        "image,question\n" + "".join(f"{server.url}/{name},Why?\n" for name in [*GOOD, "../../gone"])
    )
    merged = made(run_here(Workspace(tmp_path / "w"), tmp_path / "t.csv", until="merge"), "merge")
    assert len(read_rows(merged / "images.parquet")) == 30
    assert [(row["check"], row["detail"]) for row in read_rows(merged / "audit.parquet")] == [("missing", "HTTP 404")]


def test_a_users_table_may_show_one_picture_at_many_addresses(server, tmp_path):
    server.faults = {f"/{name}": lambda request: request.reply(jpeg(0)) for name in GOOD[:6]}
    (tmp_path / "t.csv").write_text("image,question\n" + "".join(f"{server.url}/{name},Why?\n" for name in GOOD))
    merged = made(run_here(Workspace(tmp_path / "w"), tmp_path / "t.csv", until="merge"), "merge")
    images = read_rows(merged / "images.parquet")
    assert (len(images), len({(row["sha256"], row["split"]) for row in images})) == (30, 25)
