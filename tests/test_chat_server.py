"""The client of an OpenAI-compatible server, against a loopback one."""

import asyncio
import io
import json
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from dataclasses import replace
from email.utils import formatdate
from itertools import count, islice
from pathlib import Path

import pytest
from chat_server import MODEL, Response, dribble, error, hang_up, said, serving
from driving import wait_until
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms

from vqg_models.chat import connection, protocol
from vqg_models.chat.address import chat_address
from vqg_models.chat.attempts import ATTEMPTS, Written, understood
from vqg_models.chat.chat import BadReply, Prompt
from vqg_models.chat.opening import open_chat
from vqg_models.chat.pacing import Pace
from vqg_models.chat.server import AHEAD
from vqg_models.errors import VqgError
from vqg_models.photograph import Photograph
from vqg_models.runtime import Runtime
from vqg_models.vision.pictures import decode

KEY = "sk-Zq81/xTv04+mKe7"
TEXT = "Ask a question about this picture."


def question(text):
    if not text.endswith("?"):
        raise BadReply("the reply holds no question")
    return text


def prompt_for(source):
    return Prompt(Photograph("id", "digest", lambda: decode(source), None), TEXT, question, max_tokens=50)


def numbered(number):
    """The picture's width is its number."""
    return prompt_for(Image.new("RGB", (number, 8), "green"))


def by_width(asked):
    return f"Is it {asked.picture.width}?"


def expected(pictures):
    return [f"Is it {number}?" for number in range(1, pictures + 1)]


def chat_with(url, name=MODEL):
    return open_chat(name, Runtime(servers={name: url}))


def ask(server, pictures=1, name=MODEL):
    return list(chat_with(server.url, name).replies(map(numbered, range(1, pictures + 1))))


def pictures_sent(server):
    """The user's, and not the plain ones by which the client tests a server."""
    return {asked.picture.width for asked in server.requests if asked.file} - {protocol.LONGEST_SIDE}


def kept_replies():
    return list(Path(os.environ["VQG_REPLY_CACHE"]).rglob("*.json"))


@pytest.fixture(autouse=True)
def quick_and_keyless(monkeypatch):
    monkeypatch.setattr(connection, "FIRST_BACKOFF", 0.0001)
    for name in list(os.environ):
        if name.startswith(("VQG_API_KEY", "VQG_SERVER_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def server():
    with serving(by_width) as server:
        yield server


# Addresses and names


@pytest.mark.parametrize(
    ("pasted", "base"),
    [
        ("http://localhost:11434", "http://localhost:11434/v1"),
        (" localhost:11434/ \n", "http://localhost:11434/v1"),
        ("http://localhost:11434/api/generate", "http://localhost:11434/v1"),
        ("0.0.0.0:8000/v1/", "http://0.0.0.0:8000/v1"),
        ("[::1]:8080/v1/models", "http://[::1]:8080/v1"),
        ("HTTP://127.0.0.1:8080/#/chat/7", "http://127.0.0.1:8080/v1"),
        ("https://example.com/v1/chat/completions/", "https://example.com/v1"),
        ("https://example.com/api/chat/completions", "https://example.com/api"),
        ("https://example.com/openai", "https://example.com/openai/v1"),
        ("https://example.com/v1beta/openai/", "https://example.com/v1beta/openai"),
    ],
)
def test_an_address_is_read_as_people_paste_it(pasted, base):
    assert chat_address(pasted) == chat_address(chat_address(pasted)) == f"{base}/chat/completions"


@pytest.mark.parametrize("pasted", ["", "example.com:80", "ftp://example.com", "http://", "http://a:b", "http://a b"])
def test_what_is_no_address_is_refused_with_an_example(pasted):
    with pytest.raises(VqgError, match="must look like http://"):
        chat_address(pasted)


@pytest.mark.parametrize(
    "pasted", ["https://me:hunter2@example.com", "https://example.com/v1?key=hunter2", f"https://example.com/{KEY}/v1"]
)
def test_a_secret_in_an_address_is_refused_and_not_repeated(pasted, monkeypatch):
    monkeypatch.setenv("VQG_API_KEY", KEY)
    with pytest.raises(VqgError, match="VQG_API_KEY") as caught:
        chat_address(pasted)
    assert "hunter2" not in str(caught.value) and KEY not in str(caught.value)


@given(st.sampled_from(["", "http://", "localhost:"]), st.text("ah1:/[].#%@ \né", max_size=12))
def test_any_address_is_refused_or_settled(start, rest):
    try:
        address = chat_address(start + rest)
    except VqgError as refusal:
        assert "address must" in str(refusal)
    else:
        assert chat_address(address) == address


def test_a_server_that_is_not_running_is_named(server):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(VqgError, match=f"{address}/v1 could not be reached.*is running"):
            next(chat_with(address).replies([numbered(1)]))


def test_a_wrong_path_stops_at_the_first_picture(server):
    with pytest.raises(VqgError, match=r"HTTP 404.*Check the address"):
        list(chat_with(f"{server.url}/v2").replies(map(numbered, range(1, 9))))
    assert len(server.requests) == 1


def test_a_web_site_is_not_taken_for_a_model(server):
    server.answer = lambda asked: Response(b"<html>Welcome</html>")
    with pytest.raises(VqgError, match="OpenAI's protocol, but with: a web page"):
        ask(server, 9)
    assert pictures_sent(server) == {1}


def test_a_wrong_name_is_answered_with_the_right_ones():
    with serving(models=["a", "b"]) as server, pytest.raises(VqgError, match="Name one that it has: a, b"):
        ask(server, 9, name="c")
    assert len(server.requests) == 1


def test_a_server_of_one_model_gets_no_picture_for_another(server):
    with pytest.raises(VqgError, match=f"no model 'other'.*{MODEL}"):
        ask(server, name="other")
    assert not server.requests


def test_ollamas_default_tag_may_be_left_out():
    with serving(by_width, models=[f"{MODEL}:latest"]) as server:
        assert ask(server) == expected(1)


# The key


def test_the_key_comes_from_its_own_variable_alone(server, monkeypatch):
    server.key = KEY
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with pytest.raises(VqgError, match=r"wants a key.*VQG_API_KEY"):
        ask(server, 9)
    monkeypatch.setenv("VQG_API_KEY", "sk-another-one")
    with pytest.raises(VqgError, match="refused the key") as caught:
        ask(server, 9)
    assert "another" not in str(caught.value) and len(server.requests) == 2
    monkeypatch.setenv("VQG_API_KEY", f"{KEY}\n")
    assert ask(server) == expected(1)


def test_a_key_that_no_header_can_hold_is_not_repeated(server, monkeypatch):
    monkeypatch.setenv("VQG_API_KEY", f"{KEY}\nand more")
    with pytest.raises(VqgError, match="Copy the key again") as caught:
        ask(server)
    assert KEY not in str(caught.value)


@pytest.mark.parametrize(
    "echo",
    [
        error(400, f"Bad header: Bearer {KEY}"),
        error(500, "x" * (protocol.MAX_QUOTED - 12) + KEY),
        Response({"detail": [{"input": KEY}]}, 422),
        Response(f"Bearer {KEY}".replace("/", r"\/").encode()),
        error(307, Location=f"/login/{KEY.replace('/', '%2F').replace('+', '%2B')}"),
        lambda handler: handler.wfile.write(f"Bearer {KEY}\r\n\r\n".encode()),
    ],
)
def test_a_key_that_the_server_repeats_is_in_no_error_or_log(echo, server, monkeypatch, caplog):
    monkeypatch.setenv("VQG_API_KEY", KEY)
    caplog.set_level(logging.INFO)
    server.answer = lambda asked: echo
    with pytest.raises(VqgError, match=r"\[key\]") as caught:
        ask(server)
    assert "Zq81" not in f"{caught.getrepr(style='native')}{caplog.text}"


def test_a_key_in_a_reply_is_not_kept_but_a_placeholder_spoils_no_words(server, monkeypatch):
    monkeypatch.setenv("VQG_API_KEY", KEY)
    server.script += [f"Is {KEY} yours?"]
    assert ask(server) == ["Is [key] yours?"]
    (kept,) = kept_replies()
    assert "Zq81" not in kept.read_text()
    monkeypatch.setenv("VQG_API_KEY", "it")
    assert ask(server, 2)[1] == "Is it 2?"


def test_no_redirect_is_followed(server):
    with serving() as other:
        server.script += [error(307, Location=f"{other.url}/v1/chat/completions")]
        with pytest.raises(VqgError, match=f"redirects to '{other.url}"):
            ask(server, 9)
    assert len(server.requests) == 1 and not other.requests and not other.listings


def test_a_proxy_is_used_for_other_machines_only(server, monkeypatch):
    with serving(lambda asked: "By proxy?") as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        assert ask(server) == expected(1)
        assert not proxy.requests and not proxy.listings
        assert list(chat_with("http://models.invalid").replies([numbered(2)])) == ["By proxy?"]
    monkeypatch.setenv("HTTP_PROXY", "gopher://127.0.0.1")
    with pytest.raises(VqgError, match="any proxy"):
        chat_with("http://models.invalid")


# What is sent


@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "PNG"])
def test_a_picture_goes_as_a_small_upright_jpeg_without_metadata(kind, server):
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Artist] = 6, "private"
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "private"
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.new("RGB", (1024, 512)).save(file, kind, exif=exif, icc_profile=profile)
    next(chat_with(server.url).replies([prompt_for(file.getvalue())]))
    (asked,) = server.requests
    assert b"private" in file.getvalue() and b"private" not in asked.file
    assert (asked.picture.format, asked.picture.size) == ("JPEG", (384, 768))
    assert "data:image/jpeg;base64," in json.dumps(asked.body)
    assert all(name.startswith("jfif") for name in asked.picture.info)


def test_a_picture_that_needs_no_change_loses_its_comment_too(server, tmp_path):
    Image.new("RGB", (9, 9)).save(tmp_path / "private.jpg", comment="private", xmp=b"private")
    next(chat_with(server.url).replies([prompt_for(tmp_path / "private.jpg")]))
    (asked,) = server.requests
    assert "private" not in f"{asked.file}{asked.body}{asked.headers}"


def test_a_request_caps_its_tokens_states_its_temperature_and_relies_on_nothing_else(server):
    ask(server)
    (asked,) = server.requests
    assert [message["role"] for message in asked.body.pop("messages")] == ["user"]
    assert asked.body == {"model": MODEL, "max_tokens": 50, "temperature": 0, "seed": 0}


def test_a_reasoning_model_gets_the_settings_that_it_takes(server, caplog):
    def answer(asked):
        if "max_tokens" in asked.body:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if "temperature" in asked.body:
            return error(400, "Unsupported value: 'temperature' does not support 0 with this model.")
        return by_width(asked)

    server.answer = answer
    assert ask(server, 5) == expected(5)
    assert len(server.requests) == 7 and server.requests[-1].body["max_completion_tokens"] == 50
    assert caplog.text.count("takes no temperature") == 1


# Replies


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (said(None), "was empty"),
        (said("<think>Is it a dog?</think>\n"), "was empty"),
        (said("Is it a dog?" + " " * 999, ending="length"), "cut off"),
        (said("I cannot help with that."), "holds no question"),
        (Response(b'{"choices": [{"mess'), "OpenAI's protocol"),
        (Response({"error": {"message": "The provider failed."}}), "The provider failed"),
        (Response(b" " * (connection.MAX_BYTES + 1)), "OpenAI's protocol"),
        (error(500, "Out of memory."), r"HTTP 500 (Out of memory)"),
        (hang_up, "disconnected"),
    ],
)
def test_a_bad_reply_is_tried_again_and_then_is_that_pictures_error(bad, cause, server):
    server.script += [bad]
    server.answer = lambda asked: bad if asked.picture.width == 2 else by_width(asked)
    first, second, third = ask(server, 3)
    assert (first, third) == ("Is it 1?", "Is it 3?")
    assert isinstance(second, BadReply) and cause in str(second)
    assert sum(asked.picture.width == 2 for asked in server.requests) == ATTEMPTS

    server.answer, server.requests = by_width, []
    assert ask(server, 3) == expected(3)
    assert pictures_sent(server) == {2}


def test_each_attempt_differs_and_a_cut_off_one_gets_more_room(server):
    server.script += ["No.", said("Is it", ending="length")]
    assert ask(server) == expected(1)
    settings = [[asked.body[name] for name in ("seed", "temperature", "max_tokens")] for asked in server.requests]
    assert settings == [[0, 0, 50], [1, 0.5, 50], [2, 0.5, 100]]


@pytest.mark.parametrize(
    "thinking",
    [
        said("", ending="length", reasoning_content="Hmm"),
        said("", reasoning="Hmm"),
        said(None, ending="length", usage={"completion_tokens_details": {"reasoning_tokens": 50}}),
        said("<think>Is it a dog?", ending="length"),
        said("[THINK]Is it a dog?[/THINK]"),
    ],
)
def test_a_thinking_model_is_given_room_from_then_on(thinking, server):
    server.answer = lambda asked: thinking if asked.body["max_tokens"] < 2000 else f"<think>A?</think>{by_width(asked)}"
    assert ask(server, 4) == expected(4)
    assert len(server.requests) == 5


def test_a_reply_in_parts_is_read_and_stays_text(server):
    server.script += [said([{"type": "thinking"}, {"type": "text", "text": "Is \x1b[2Jit\x07 \ud800\u202ecafé?"}])]
    assert ask(server) == ["Is it café?"]


@given(st.text(st.characters(max_codepoint=0xFF) | st.characters(categories=["Cs"])))
def test_no_reply_holds_what_a_terminal_obeys(text):
    reply = str(understood(replace(numbered(1), read=str), Written(text)))
    assert not set(reply.encode().decode()) & set("\0\a\b\r\x1b\x7f\x9b")


def test_a_refused_or_unreadable_first_picture_does_not_stop_the_rest(server):
    server.script += [error(400, "This image is against our policy.")]
    unreadable, refused, fine = chat_with(server.url).replies([prompt_for(b"words"), numbered(1), numbered(2)])
    assert "not a picture" in str(unreadable) and "against our policy" in str(refused) and fine == "Is it 2?"


def test_tokens_and_requests_are_counted(server):
    chat = chat_with(server.url)
    server.script += [said("", usage={"prompt_tokens": 900, "completion_tokens": 1})]
    list(chat.replies([numbered(1), numbered(1)]))
    assert chat.used == {"requests": 2, "cached_replies": 1, "prompt_tokens": 900 + 1006, "reply_tokens": 1 + 3}


# A model that cannot see


@pytest.mark.parametrize("status", [400, 500])
def test_a_model_that_refuses_pictures_stops_at_the_first(status, server):
    server.answer = lambda asked: error(status, "image input is not supported") if asked.file else "What?"
    with pytest.raises(VqgError, match=r"image input is not supported.*cannot see pictures"):
        ask(server, 9)
    assert pictures_sent(server) == {1}


def counting_words_only(answer):
    return lambda asked: said(answer(asked), usage={"prompt_tokens": len(asked.text.split())})


def test_a_server_that_drops_pictures_in_silence_is_caught(server):
    server.answer = counting_words_only(lambda asked: "What picture?")
    with pytest.raises(VqgError, match="cannot see pictures"):
        ask(server, 9)
    assert pictures_sent(server) == {1} and not kept_replies()


def test_a_server_that_sees_but_counts_no_picture_is_not_accused(server):
    server.answer = counting_words_only(lambda asked: f"Is it {asked.picture.getpixel((0, 0))}?")
    assert all(isinstance(reply, str) for reply in ask(server, 3))
    assert len(server.requests) == 3 + 2


# Pace


def test_requests_overlap_up_to_the_limit_and_results_keep_their_order(monkeypatch):
    monkeypatch.setenv("VQG_SERVER_REQUESTS", "4")
    together, last_has_come = threading.Barrier(4, timeout=60), threading.Event()

    def answer(asked):
        number = asked.picture.width
        if 2 <= number <= 5:
            together.wait()
        if number == 12:
            last_has_come.set()
        if number == 2:  # The others go on meanwhile.
            assert last_has_come.wait(60)
        return by_width(asked)

    with serving(answer, slots=4, queues=False) as server:
        chat = chat_with(server.url)
        chat.decoders = asyncio.Semaphore(1)  # So that the pictures are ready in order.
        assert list(chat.replies(map(numbered, range(1, 13)))) == expected(12)
    assert not server.turned_away and len(server.requests) == 12


def test_a_full_server_gets_fewer_requests():
    def answer(asked):
        wait_until(lambda: asked.picture.width == 1 or server.turned_away)
        return by_width(asked)

    with serving(answer, slots=2, queues=False) as server:
        chat = chat_with(server.url)
        assert list(chat.replies(map(numbered, range(1, 31)))) == expected(30)
    assert chat.connection.pace.allowed < connection.IN_FLIGHT


def test_the_limit_falls_to_what_the_server_took_and_grows_back():
    async def play():
        pace = Pace(most=4, deadline=60)
        with pytest.raises(KeyError):
            async with pace.turn(0), pace.turn(1), pace.turn(2):
                pace.push_back(0)
                raise KeyError
        assert pace.allowed == 2
        for place in range(40):
            async with pace.turn(place):
                pass
        assert pace.allowed == 4

    asyncio.run(play())


def test_waiting_in_the_servers_queue_does_not_count_towards_the_deadline():
    pace = Pace(most=2, deadline=60)

    async def earlier():
        async with pace.turn(0):
            await asyncio.sleep(0.001)

    async def play():
        answered = asyncio.create_task(earlier())
        await asyncio.sleep(0)
        async with pace.turn(1):
            clock = pace.in_flight[1]
            at_first = clock.when()
            await answered
            assert clock.when() > at_first

    asyncio.run(play())


def test_retry_after_is_honoured(server):
    server.script += [error(429, Retry_After=0.3)]
    assert ask(server) == expected(1)
    (_, refused), (asked_again, _) = server.spans
    assert asked_again >= refused + 0.3


@pytest.mark.parametrize("value", ["soon", "nan", "-5", "Thu, 01 Jan 1970 00:00:00 GMT"])
def test_a_senseless_retry_after_is_passed_over(value, server):
    server.script += [error(503, Retry_After=value)]
    assert ask(server) == expected(1)


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (error(429, Retry_After=86400), "wait of 86,400 s"),
        (error(503, Retry_After=formatdate(time.time() + 86400, usegmt=True)), "wait of 8"),
        (Response({"error": {"message": "Over quota.", "code": "insufficient_quota"}}, 429), "credit"),
        (error(503, "Loading model"), "Loading model"),
    ],
    ids=["seconds", "date", "quota", "always"],
)
def test_a_server_that_will_not_be_free_soon_stops_the_run(response, cause, server):
    server.answer = lambda asked: response
    with pytest.raises(VqgError, match=cause):
        ask(server, 9)
    assert {asked.picture.width for asked in server.requests} == {1}


def test_an_endless_answer_meets_its_deadline(server):
    def last_try(handler):
        chat.connection.pace.deadline = connection.DEADLINE  # For the plain picture that follows.
        dribble(handler)

    chat = chat_with(server.url)
    next(chat.replies([numbered(1)]))
    server.script += [dribble, last_try]
    chat.connection.pace.deadline = 1
    (late,) = chat.replies([numbered(2)])
    assert isinstance(late, BadReply) and "VQG_SERVER_DEADLINE" in str(late)


def test_a_senseless_limit_is_named(server, monkeypatch):
    monkeypatch.setenv("VQG_SERVER_REQUESTS", "0")
    with pytest.raises(VqgError, match="VQG_SERVER_REQUESTS must be"):
        ask(server)


def test_an_endless_stream_is_read_only_a_little_ahead(server, monkeypatch):
    monkeypatch.setenv("VQG_SERVER_REQUESTS", "2")
    numbers = count(1)
    assert list(islice(chat_with(server.url).replies(map(numbered, numbers)), 30)) == expected(30)
    assert next(numbers) <= 30 + 2 * AHEAD


def test_one_chats_replies_may_feed_its_own_prompts(server):
    chat = chat_with(server.url)
    first = chat.replies(map(numbered, range(1, 21)))
    second = chat.replies(replace(numbered(number), text=reply) for number, reply in enumerate(first, 1))
    assert list(second) == expected(20) and len(server.requests) == 40


def test_a_caller_may_have_an_event_loop(server):
    async def notebook():
        return ask(server, 2)

    assert asyncio.run(notebook()) == expected(2)


def test_closing_a_stream_hangs_up_on_the_server(server):
    has_come = threading.Event()

    def answer(asked):
        if asked.picture.width == 3:
            has_come.set()
            return dribble
        assert asked.picture.width == 1 or has_come.wait(60)
        return by_width(asked)

    server.answer = answer
    replies = chat_with(server.url).replies(map(numbered, (1, 2, 3)))
    assert list(islice(replies, 2)) == expected(2)
    replies.close()
    assert server.abandoned.acquire(timeout=60)


# The cache


def test_a_server_that_dies_stops_the_run_and_a_rerun_asks_only_for_the_rest(server):
    server.answer = lambda asked: by_width(asked) if asked.picture.width <= 3 else hang_up
    with pytest.raises(VqgError, match="A rerun keeps the replies"):
        ask(server, 5)
    replies = os.environ["VQG_REPLY_CACHE"]
    with serving(by_width) as moved:
        os.environ["VQG_REPLY_CACHE"] = replies
        assert ask(moved, 5) == expected(5)
        assert pictures_sent(moved) == {4, 5}
        moved.listings.clear()
        assert ask(moved, 5) == expected(5)
        assert len(moved.requests) == 2 and not moved.listings


def test_all_that_a_model_is_given_is_in_the_key_and_copies_are_asked_once():
    changes = {"text": "Ask.", "max_tokens": 9, "temperature": 1, "seed": 7}
    prompts = [numbered(1), numbered(2), *(replace(numbered(1), **{name: value}) for name, value in changes.items())]
    with serving(by_width, models=["a", "b"], delay=0.01) as server:
        for name in "aba":
            list(chat_with(server.url, name).replies(prompts * 2))
    assert len(server.requests) == 2 * len(prompts)


@pytest.mark.parametrize("damage", [b"", b'"Is it', b"[1]", b"\xff", b'"No question."'])
def test_a_kept_reply_that_cannot_be_read_is_asked_for_again(damage, server):
    ask(server)
    (kept,) = kept_replies()
    kept.write_bytes(damage)
    assert ask(server) == ask(server) == expected(1)
    assert len(server.requests) == 2


def test_the_cache_is_the_users_alone(server, monkeypatch, tmp_path):
    del os.environ["VQG_REPLY_CACHE"]
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    ask(server)
    assert (tmp_path / "vqg/replies").stat().st_mode & 0o777 == 0o700


def test_a_cache_that_cannot_be_written_costs_one_warning(server, caplog):
    os.environ["VQG_REPLY_CACHE"] = f"{__file__}/replies"
    assert ask(server, 3) == expected(3)
    assert caplog.text.count("cannot be kept") == 1


PROGRAM = """
import signal, sys
from PIL import Image
from vqg_models.chat.chat import Prompt
from vqg_models.chat.opening import open_chat
from vqg_models.photograph import Photograph
from vqg_models.runtime import Runtime

signal.signal(signal.SIGINT, signal.default_int_handler)
pictures = [Image.new("RGB", (number, 8), "green") for number in range(1, 21)]
prompts = (Prompt(Photograph("", "", one.copy, None), sys.argv[3], str, 50) for one in pictures)
for reply in open_chat(sys.argv[1], Runtime(servers={sys.argv[1]: sys.argv[2]})).replies(prompts):
    print(reply, flush=True)
"""


def start(server):
    command = [sys.executable, "-c", PROGRAM, MODEL, server.url, TEXT]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_two_processes_share_the_cache(server):
    for process in [start(server), start(server)]:
        assert process.communicate(timeout=120) == ("\n".join(expected(20)) + "\n", "")
    server.requests.clear()
    assert ask(server, 20) == expected(20) and not server.requests


def test_ctrl_c_waits_for_no_request_and_loses_no_reply(server):
    server.answer = lambda asked: by_width(asked) if asked.picture.width <= 3 else dribble
    with start(server) as process:
        assert [process.stdout.readline().strip() for _ in range(3)] == expected(3)
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=120)
    assert errors.endswith("KeyboardInterrupt\n") and errors.count("Traceback") == 1
    server.answer = lambda asked: "Asked again?"
    assert ask(server, 3) == expected(3)
