"""Token budgets, checked by recounting whole bodies with the real tokenizers."""

import random
import socket
import string
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import tiktoken
from tiktoken.load import load_tiktoken_bpe
from tokenizers import Padding, Tokenizer, Truncation, models

from daypack import BadRequest, ClipText, DropItems, FloorError, fit
from daypack.builder.fitting import tokens
from daypack.builder.fitting.tokens import token_meter
from daypack.testing import event, packet_from
from tests.reference import packer as reference
from tests.support.data import shared
from tests.support.deployment import ENVIRONMENT
from tests.support.events import CHARACTERS, gaps

GPT2 = "openai-community/gpt2"
AWKWARD = [*CHARACTERS, '},{"a', "},{", '","', "'s", "'", "   ", "123", "\u0301", "Word", "<|endoftext|>"]


@pytest.fixture(scope="module", params=["o200k_base", "cl100k_base", GPT2])
def real(request):
    """A tokenizer's name, and a count that owes nothing to Daypack."""
    if request.param == GPT2:
        return GPT2, counter(request.getfixturevalue("gpt2"))
    request.getfixturevalue("vocabularies")
    encoding = tiktoken.get_encoding(request.param)
    return request.param, lambda body: len(encoding.encode(body.decode(), disallowed_special=()))


def counter(tokenizer):
    encode = tokenizer.compile().encode
    return lambda body: len(encode(body.decode(), add_special_tokens=False, encode_special_tokens=True))


def made(path, dropout=None):
    """Nothing splits the text first, so tokens run across JSON's punctuation and counts of pieces do not add up."""
    merges = [
        (word[:at], word[at]) for word in ('],"open_gaps', '},{"gap_id', "Subnetting") for at in range(1, len(word))
    ]
    tokens = [*string.printable, *("".join(merge) for merge in merges)]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token="?", dropout=dropout))
    tokenizer.truncation, tokenizer.padding = Truncation(max_length=16), Padding(length=16)
    tokenizer.save(str(path))
    return counter(Tokenizer(models.BPE(vocabulary, merges, unk_token="?")))


def assert_first_state_that_fits(build, bodies, count):
    sizes = [count(body) for body in bodies]
    for budget in {size + offset for size in sizes for offset in (-1, 0)}:
        if budget < min(sizes):
            with pytest.raises(FloorError) as raised:
                build(budget)
            assert raised.value.floor == min(sizes) == sum(raised.value.parts.values())
        else:
            packet = build(budget)
            assert (packet.body, packet.size) == next(s for s in zip(bodies, sizes, strict=True) if s[1] <= budget)


def test_every_udhr_text_is_cut_no_further_than_the_real_tokenizer_needs(real):
    name, count = real
    ladder = [
        DropItems("articles", down_to=4, why="-"),
        ClipText("articles", "text", to=60, why="-"),
        DropItems("articles", why="-"),
    ]
    naive = [
        reference.drop_items("articles", 4),
        reference.tighten("articles", "text", max_chars=60),
        reference.drop_items("articles"),
    ]
    paths = [path for path in sorted(shared("udhr").glob("*.txt")) if path.stem != "LICENSE"]
    assert paths
    for path in paths:
        text = path.read_text(encoding="utf-8")
        length = len(text) // 12 + 1
        articles = [{"id": at, "text": text[at : at + length]} for at in range(0, len(text), length)]
        data = {"about": {"title": text[:30]}, "articles": articles}
        bodies = reference.states({key: reference.Section(value) for key, value in data.items()}, naive)
        assert_first_state_that_fits(
            lambda budget, data=data: fit(data, budget, ladder, unit="tokens", tokenizer=name), bodies, count
        )


def test_a_folded_packet_of_every_udhr_text_goes_down_the_same_states_in_tokens(real, embedded):
    name, count = real
    with embedded.open(tokenizers=name) as pack:
        for path in sorted(shared("udhr").glob("*.txt")):
            lines = path.read_text(encoding="utf-8").splitlines()
            pack.publish(gaps(path.stem, 3, recall_prompt=max(lines, key=len), reason=lines[0]))
            inputs = {"citations": [{"title": "UDHR", "excerpt": " ".join(lines[at : at + 4])} for at in (2, 6)]}
            bodies = [pack.packet(path.stem, inputs=inputs).body]
            with pytest.raises(FloorError):
                while True:
                    bodies.append(pack.packet(path.stem, inputs=inputs, budget=len(bodies[-1].decode()) - 1).body)
            for body in bodies:
                packet = pack.packet(path.stem, inputs=inputs, budget=count(body), unit="tokens", tokenizer=name)
                assert count(packet.body) == packet.size <= count(body)
                assert packet.body not in bodies[bodies.index(body) + 1 :]


def test_counts_of_pieces_add_up_to_the_count_of_the_whole(real):
    name, count = real
    assert token_meter(name).part, "it is counted in pieces"
    rng = random.Random(0)

    def text():
        return "".join(rng.choices(AWKWARD, k=rng.randrange(6)))

    def value(depth):
        kind = rng.randrange(5 if depth else 2)
        if kind < 2:
            return text() if kind else rng.choice([None, True, 7, -1.5, 1234567])
        if kind == 2:
            return {rng.choice(["", "s", "Id", "t"]) + text(): value(depth - 1) for _ in range(rng.randrange(3))}
        return [{rng.choice(["", "s", "Id"]) + text(): value(depth - 1)} for _ in range(rng.randrange(4))]

    for _ in range(1500):
        data = {rng.choice(["a", "Z", "s", "ll", "re", "x1", ""]) + text(): value(2) for _ in range(rng.randrange(4))}
        packet = fit(data, 10**6, unit="tokens", tokenizer=name)
        assert packet.size == count(packet.body), packet.text


def test_text_that_spells_a_special_token_is_plain_text(real):
    name, count = real

    def size(reason):
        events = [event("gap.opened", gap_id="g", topic="t", reason=reason)]
        packet = packet_from("study", events, budget=1000, unit="tokens", tokenizer=name)
        assert packet.size == count(packet.body)
        return packet.size

    assert size("a <|endoftext|> b") > size("a b") + 3


@pytest.mark.parametrize("dropout", [None, 0.5])
def test_a_tokenizer_whose_pieces_do_not_add_up_is_recounted_whole(tmp_path, dropout):
    count = made(tmp_path / "tokenizer.json", dropout)
    data = {"progress": [], "open_gaps": [{"gap_id": f"g{n}", "topic": "Subnetting"} for n in range(6)]}
    sections = {name: reference.Section(value) for name, value in data.items()}
    bodies = reference.states(sections, [reference.drop_items("open_gaps")])
    head, _, rest = bodies[0].partition(b"open_gaps")
    assert count(head) + count(b"open_gaps" + rest) != count(bodies[0])
    ladder = [DropItems("open_gaps", why="-")]
    assert_first_state_that_fits(
        lambda budget: fit(data, budget, ladder, unit="tokens", tokenizer=str(tmp_path)), bodies, count
    )


def test_http_the_cli_and_python_agree_on_a_budget_in_tokens(embedded, vocabularies):
    file = embedded.folder / "tokenizer.json"
    counts = {"mine": made(file), None: lambda body: len(tiktoken.get_encoding("o200k_base").encode(body.decode()))}
    embedded.settings["tokenizers"] = f"mine={file}"
    api = embedded.serve()
    api.publish(gaps("ada", 6, reason="Mixed up the masks. " * 5))
    with embedded.open() as pack:
        for name, count in counts.items():
            options = {"unit": "tokens", "budget": count(api.packet("ada")) + 9, "reserve": 10}
            options |= {"tokenizer": name} if name else {}
            response, packet = api.get("ada", **options), pack.packet("ada", **options)
            printed = embedded.run("packet", "ada", *(f"--{option}={value}" for option, value in options.items()))
            assert response.content == printed.stdout == packet.body
            assert int(response.headers["Daypack-Size"]) == packet.size == count(packet.body)
            assert packet.cuts == [{"field": "open_gaps", "shown": 5, "total": 6}]
    problem = api.get("ada", unit="tokens", budget=1).json()
    assert (problem["status"], problem["unit"]) == (422, "tokens")
    assert api.get("ada", unit="tokens", budget=problem["floor"]).status_code == 200


def test_a_request_picks_only_a_tokenizer_that_is_allowed_and_loads(embedded):
    file = embedded.folder / "tokenizer.json"
    made(file)
    embedded.settings["tokenizers"] = f"mine={file},lost={embedded.folder / 'lost.json'},no_such_encoding"
    api = embedded.serve()
    for name, message in [
        (str(file), "has not allowed"),
        (f"mine={file}", "has not allowed"),
        ("other", "Choose from: o200k_base, cl100k_base, mine, lost, no_such_encoding."),
        ("lost", "Give the path of its tokenizer.json"),
        ("no_such_encoding", "TIKTOKEN_CACHE_DIR"),
    ]:
        response = api.get("ada", unit="tokens", budget=1000, tokenizer=name)
        assert response.status_code == 422
        assert message in response.json()["detail"]
    printed = embedded.run("packet", "ada", "--unit=tokens", "--budget=1000", "--tokenizer=lost")
    assert (printed.returncode, printed.stdout) == (1, b"")
    assert b"cannot load" in printed.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [({"tokenizer": "o200k_base"}, "only with unit=tokens"), ({"unit": "tokens"}, "budget: is required")],
)
def test_tokens_are_never_mixed_up_with_another_unit(options, message):
    with pytest.raises(BadRequest, match=message):
        packet_from("study", [], **options)


def test_a_file_that_is_no_tokenizer_is_an_error(tmp_path):
    (tmp_path / "tokenizer.json").write_text("{}")
    with pytest.raises(BadRequest, match=r"cannot load .*tokenizer\.json"):
        fit({}, 100, unit="tokens", tokenizer=str(tmp_path / "tokenizer.json"))


def test_a_missing_package_is_named_with_the_extra_that_has_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(BadRequest, match=r"needs the package tokenizers\. Install Daypack's extra 'tokens'"):
        fit({}, 100, unit="tokens", tokenizer="absent.json")


def test_a_download_from_a_silent_server_fails_and_names_the_way_round(monkeypatch):
    monkeypatch.setattr(tokens, "DOWNLOAD_TIMEOUT_S", 0.2)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    tiktoken.list_encoding_names()  # Fills the registry.
    with ThreadPoolExecutor() as threads, socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/silent.tiktoken"
        monkeypatch.setitem(tiktoken.registry.ENCODING_CONSTRUCTORS, "silent", lambda: load_tiktoken_bpe(url))
        with pytest.raises(BadRequest, match=r"cannot load 'silent' \(ReadTimeout.*TIKTOKEN_CACHE_DIR"):
            threads.submit(token_meter, "silent").result(20)


def test_a_silent_hugging_face_hub_is_given_up_on_and_does_not_keep_the_process_alive(tmp_path):
    program = "from daypack.builder.fitting import tokens; tokens.LOAD_TIMEOUT_S = 1; tokens.token_meter('a/b')"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}", "HF_HOME": str(tmp_path)}
        environment = ENVIRONMENT | hub | {"HF_HUB_OFFLINE": "0", "no_proxy": "127.0.0.1"}
        done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, timeout=30)
    assert done.returncode == 1
    assert b"cannot load 'a/b' (its download did not end within 1 s). Give the path" in done.stderr
