"""`skillcell run` against a strict local server for each model protocol."""

import copy
import json
import os
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from email.utils import formatdate
from pathlib import Path
from typing import Any, Literal

import pytest

from daemon import GUESTS, SKILLCELL, write_probe_skill
from models.anthropic import Anthropic, of_type
from models.chat import Chat, chunk, fragment
from models.gemini import Gemini
from models.responses import NOT_SUPPORTED, WITHOUT_REASONING, Responses
from models.server import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    THOUGHT,
    TROUBLE,
    Call,
    Event,
    Failure,
    Json,
    Point,
    Reply,
    Server,
    halves,
)

REQUEST = "Parrot this, s'il vous plaît"
TEXT = "Voilà: 你好 🦜, and that is all."
ATTEMPTS = 4
LONGEST_NAME = "Long-name_" + "x" * 53
# Each provider refuses some part of this schema.
AWKWARD: Json = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "properties": {
        "code": {"type": "string", "pattern": "[A-Z]{3}"},
        "year": {"type": "string", "pattern": "^[0-9]{4}$"},
        "anything": {"type": "object"},
        "list": {"type": ["array", "null"]},
        "rows": {"type": "array", "items": {"anyOf": [{"type": "array"}, {"type": "object"}]}},
        "place": {"$ref": "#/$defs/place"},
        # Properties, though named like keywords.
        "pattern": {"type": "string"},
        "oneOf": {"type": "string"},
    },
    "$defs": {"place": {"type": "object", "properties": {"zip": {"type": "string", "pattern": "^[0-9]"}}}},
    "oneOf": [{"required": ["code"]}, {"required": ["year"]}],
    "anyOf": [{"required": ["code"]}, {"required": ["list"]}],
    "allOf": [{"properties": {"count": {"type": "integer", "maximum": 5}}}],
    "not": {"required": ["banned"]},
}
SKILLS: dict[str, Json] = {
    "echo": {"given": {"op": "echo", "value": "default"}},
    "forbidden": {"given": {"op": "echo"}},
    "awkward": {"given": {"op": "return", "value": "ran"}, "input_schema": AWKWARD},
    "bare": {},
    "by_reference": {
        "input_schema": {
            "$ref": "#/$defs/order",
            "$defs": {
                "order": {"type": "object", "required": ["id"], "properties": {"id": {"type": "string"}}}
            },
        }
    },
    "odd_keys": {"input_schema": {"type": "object", "properties": {"城市": {}, "filter[name]": {}}}},
    LONGEST_NAME: {"given": {"op": "echo"}},
}


def echo(value: Any) -> Call:
    return Call("echo", {"value": value})


@dataclass
class Agent:
    """Runs the command against one server."""

    server: Server
    skills: Path
    config: Path
    env: dict[str, str] = field(default_factory=dict)
    printed: str = ""

    def start(self, *flags: str, **model: Any) -> subprocess.Popen[bytes]:
        server = self.server
        keys = {"provider": server.provider, "base_url": server.url, "name": server.model}
        keys |= {"api_key_env": "MY_KEY"} if "MY_KEY" in self.env else {}
        config = {"model": keys | {"max_retry_wait_ms": 10} | model, "approvals": {"forbidden": "deny"}}
        self.config.write_text(json.dumps(config | {"skills": [str(self.skills)]}))
        env = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")}
        return subprocess.Popen(
            [SKILLCELL, "run", REQUEST, "--config", str(self.config), *flags],
            env=env | self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def finish(self, process: subprocess.Popen[bytes]) -> str:
        try:
            out, err = process.communicate(timeout=120)
        finally:
            process.kill()
        self.printed = (out + err).decode()
        assert self.server.key not in self.printed
        return out.decode()

    def run(self, *script: Reply | Failure, **model: Any) -> Json:
        self.server.script = list(script)
        process = self.start("--json", **model)
        out = self.finish(process)
        assert out, self.printed
        result: Json = json.loads(out)
        assert process.returncode == (0 if result["status"] == "success" else 1)
        return result

    def succeed(self, *script: Reply | Failure, **model: Any) -> Json:
        """A run that ends with an answer, and in which the server refuses nothing."""
        result = self.run(*script, Reply(TEXT), **model)
        assert self.server.refusals == []
        assert (result["status"], result["answer"]) == ("success", TEXT), self.printed
        assert self.server.script == []
        return result

    def fail(self, *script: Reply | Failure, **model: Any) -> Json:
        """The error of a run that calls nothing."""
        result = self.run(*script, **model)
        assert (result["status"], result["calls"]) == ("error", []), self.printed
        error: Json = result["error"]
        return error

    @property
    def sent(self) -> Json:
        return self.server.requests[-1].body

    @property
    def results(self) -> list[Any]:
        """What the model was told of each call: its output, or its error's code."""
        results = self.server.results(self.sent)
        return [it["output"] if it["status"] == "success" else it["error"]["code"] for it in results]


@pytest.fixture(scope="module")
def skills(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("model-skills")
    shutil.copy(GUESTS / "probe.wasm", folder)
    for name, fields in SKILLS.items():
        write_probe_skill(folder, name, copy.deepcopy(fields) | {"triggers": ["parrot"]})
    return folder


@pytest.fixture
def agent(protocol: type[Server], skills: Path, tmp_path: Path) -> Iterator[Agent]:
    with protocol() as server:
        yield Agent(server, skills, tmp_path / "config.yaml", {server.key_variable or "MY_KEY": server.key})


def on(*protocols: type[Server]) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("protocol", protocols)


on_all = on(Chat, Responses, Anthropic, Gemini)


@on_all
def test_a_conversation_with_parallel_calls_is_replayed_as_received(agent: Agent) -> None:
    nested = {"z": [1.5, None, 'a "quote"\n'], "a": "naïve 🦜"}
    result = agent.succeed(
        Reply("Un moment…", [echo("一"), echo(nested), Call(LONGEST_NAME, {"value": 3})]),
        Reply(calls=[Call("echo", {})]),
    )
    outputs = [{"value": value} for value in ("一", nested, 3, "default")]
    assert agent.results == outputs
    assert [call["output"] for call in result["calls"]] == outputs
    usage = result["usage"]
    assert usage["steps"] == 3
    assert (usage["input_tokens"], usage["output_tokens"]) == (3 * INPUT_TOKENS, 3 * OUTPUT_TOKENS)


@on_all
def test_finding_a_skill_leaves_the_tools_as_they_were(agent: Agent) -> None:
    agent.succeed(
        Reply(calls=[Call("find_skills", {"query": "query JSON"})]),
        Reply(calls=[Call("call_skill", {"name": "echo", "input": {"value": 1}})]),
    )
    assert agent.results[1] == {"value": 1}
    assert agent.server.requests[0].body["tools"] == agent.sent["tools"]


@on_all
def test_a_call_that_does_not_run_has_a_result(agent: Agent) -> None:
    crash = Call("bare", {"op": "raise"})
    agent.succeed(Reply(calls=[Call("forbidden", {}), echo(1), Call("made_up", {}), crash]))
    assert agent.results == ["SKILL_APPROVAL_DENIED", {"value": 1}, "SKILL_NOT_FOUND", "SKILL_CRASHED"]
    if isinstance(agent.server, Anthropic):
        results = of_type("tool_result", agent.sent["messages"][-1])
        assert [block.get("is_error", False) for block in results] == [True, False, True, True]


@on_all
def test_the_schema_that_is_sent_is_accepted_and_the_full_one_is_enforced(agent: Agent) -> None:
    agent.succeed(
        Reply(calls=[Call("awkward", {"code": "xABCx", "rows": [[1], {"a": 2}], "anything": {"b": 3}})]),
        Reply(calls=[Call("awkward", {"code": "abc"})]),
        Reply(calls=[Call("awkward", {"code": "ABC", "year": "2027"})]),
    )
    assert agent.results == ["ran", "SKILL_INVALID_INPUT", "SKILL_INVALID_INPUT"]
    tools = agent.server.tools(agent.sent)
    assert tools.keys() >= {*SKILLS, "find_skills", "call_skill", "read_result"} - {"forbidden"}
    assert tools["awkward"]["properties"].keys() >= AWKWARD["properties"].keys()


@on(Anthropic)
def test_a_schema_that_is_a_reference_still_says_what_is_required(agent: Agent) -> None:
    agent.succeed()
    schema = agent.server.tools(agent.sent)["by_reference"]
    assert ("id" in schema["properties"], schema.get("required")) == (True, ["id"])


@on_all
def test_text_is_printed_as_it_arrives(agent: Agent) -> None:
    seen = threading.Event()
    agent.server.script = [Reply(TEXT, at=Point.IN_TEXT, hold_until=seen)]
    process = agent.start()
    assert process.stdout
    first = halves(TEXT)[0].strip().encode()
    early = b""
    while first not in early and (more := os.read(process.stdout.fileno(), 4096)):
        early += more
    seen.set()
    out = early.decode() + agent.finish(process)
    assert (process.returncode, out.strip()) == (0, TEXT)
    assert not agent.server.held_in_vain
    assert THOUGHT not in agent.printed


@pytest.mark.parametrize(
    ("protocol", "options", "expected"),
    [
        (Chat, {"temperature": 0}, {"max_tokens": 2000}),
        (Responses, {"reasoning": {"effort": "low"}}, {"max_output_tokens": 2000}),
        (Anthropic, {"thinking": {"type": "adaptive"}}, {"max_tokens": 2000}),
        (
            Gemini,
            {"generationConfig": {"temperature": 0}},
            {"generationConfig": {"temperature": 0, "maxOutputTokens": 2000}},
        ),
    ],
)
def test_options_and_the_output_limit_are_sent(agent: Agent, options: Json, expected: Json) -> None:
    agent.succeed(options=options, max_output_tokens=2000)
    assert agent.sent | options | expected == agent.sent


# What is particular to one provider.

A, B = '{"value": "a"}', '{"value": "b"}'
BOTH = [{"value": "a"}, {"value": "b"}]
ODD_STREAMS: dict[str, tuple[list[Json], list[Any]]] = {
    "no index": (
        [fragment("echo", A[:5], id="1"), fragment(arguments=A[5:]), fragment("echo", B, id="2")],
        BOTH,
    ),
    "index always 0": (
        [
            fragment("echo", A, index=0, id="1"),
            fragment("echo", B[:5], index=0, id="2"),
            fragment(arguments=B[5:], index=0),
        ],
        BOTH,
    ),
    "no id": ([fragment("echo", A, index=0), fragment("echo", B, index=1)], BOTH),
    "no id or index": ([fragment("echo", A), fragment("echo", B)], BOTH),
    "no id and index always 0": ([fragment("echo", A, index=0), fragment("echo", B, index=0)], BOTH),
    "one id for both": ([fragment("echo", A, index=0, id="1"), fragment("echo", B, index=1, id="1")], BOTH),
    "interleaved": (
        [
            fragment("echo", A[:5], index=0, id="1"),
            fragment("echo", B[:5], index=1, id="2"),
            fragment(arguments=A[5:], index=0),
            fragment(arguments=B[5:], index=1),
        ],
        BOTH,
    ),
    "id and name repeated": (
        [fragment("echo", A[:5], index=0, id="1"), fragment("echo", A[5:], index=0, id="1")],
        BOTH[:1],
    ),
    "id and name then empty": (
        [fragment("echo", A[:5], index=0, id="1"), fragment("", A[5:], index=0, id="")],
        BOTH[:1],
    ),
    "arguments before the name": (
        [fragment(arguments=A, index=0), fragment("echo", index=0, id="1")],
        BOTH[:1],
    ),
    "empty arguments": ([fragment("echo", "", index=0, id="1")], [{"value": "default"}]),
    "arguments as an object": ([fragment("echo", {"value": "a"}, index=0, id="1")], BOTH[:1]),
    "broken arguments": (
        [fragment("echo", A[:-3], index=0, id="1"), fragment("echo", B, index=1, id="2")],
        ["SKILL_INVALID_INPUT", BOTH[1]],
    ),
    "a name that no tool may have": ([fragment("no such.tool", A, index=0, id="1")], ["SKILL_NOT_FOUND"]),
}


@on(Chat)
@pytest.mark.parametrize("case", ODD_STREAMS)
def test_odd_streams_from_compatible_servers(agent: Agent, case: str) -> None:
    fragments, expected = ODD_STREAMS[case]
    # Such servers also say "stop" after calls, and count no tokens.
    agent.succeed(Reply(events=[*fragments, chunk({}, "stop"), "[DONE]"]))
    assert agent.results == expected


@on(Chat)
def test_a_pattern_that_no_grammar_can_hold_is_enforced_but_not_sent(agent: Agent, tmp_path: Path) -> None:
    agent.skills = shutil.copytree(agent.skills, tmp_path / "skills")
    schema = {"type": "object", "properties": {"year": {"type": "string", "pattern": r"^\d{4}$"}}}
    write_probe_skill(agent.skills, "dated", {"input_schema": schema, "triggers": ["parrot"]})
    agent.succeed(Reply(calls=[Call("dated", {"year": "soon"})]))
    assert agent.results == ["SKILL_INVALID_INPUT"]


@on(Chat)
def test_a_compatible_server_is_sent_no_key_unless_one_is_named(agent: Agent) -> None:
    assert isinstance(agent.server, Chat)
    agent.server.needs_key, agent.env = False, {"OPENAI_API_KEY": agent.server.key}
    agent.succeed()
    assert "Authorization" not in agent.server.requests[0].headers


@on(Chat)
def test_chat_completions_refusing_tools_with_reasoning_is_explained(agent: Agent) -> None:
    agent.server.model = "gpt-5.4"
    assert "/v1/responses" in agent.fail(options={"reasoning_effort": "low"})["message"]


@on(Responses)
@pytest.mark.parametrize("model", WITHOUT_REASONING)
def test_a_model_without_reasoning_refuses_encrypted_content_at_most_once(agent: Agent, model: str) -> None:
    agent.server.model = model
    assert agent.run(Reply(calls=[echo(1)]), Reply(TEXT))["answer"] == TEXT
    assert agent.server.refusals in ([], [NOT_SUPPORTED])


@on(Gemini)
def test_gemini_calls_without_ids_are_answered_in_order(agent: Agent) -> None:
    assert isinstance(agent.server, Gemini)
    agent.server.gives_ids = False
    slow = Call("bare", {"op": "sleep", "ms": 100})
    result = agent.succeed(Reply(calls=[slow, echo(1), echo(2)]), Reply(calls=[echo(3)]))
    assert agent.results[1:] == [{"value": 1}, {"value": 2}, {"value": 3}]
    assert len({call["id"] for call in result["calls"]}) == 4


# Failures.


@on_all
def test_busy_and_failing_servers_are_asked_again(agent: Agent) -> None:
    result = agent.succeed(*(Failure(status, TROUBLE) for status in (429, 500, 529)))
    assert [request.body for request in agent.server.requests] == [agent.sent] * ATTEMPTS
    assert result["usage"]["steps"] == 1


@on(Chat)
@pytest.mark.parametrize(("status", "code"), [(429, "INFRA_RATE_LIMITED"), (503, "INFRA_UNAVAILABLE")])
def test_the_attempts_run_out(agent: Agent, status: int, code: str) -> None:
    error = agent.fail(*[Failure(status, TROUBLE)] * (ATTEMPTS + 1))
    assert (error["code"], len(agent.server.requests)) == (code, ATTEMPTS)


@on_all
def test_a_bad_request_is_reported_and_not_repeated(agent: Agent) -> None:
    assert "Not like that" in agent.fail(Failure(400, "Not like that"), Reply(TEXT))["message"]
    assert len(agent.server.requests) == 1


def wait_after(agent: Agent, retry_after: str, cap_ms: int) -> float:
    agent.succeed(Failure(429, TROUBLE, {"Retry-After": retry_after}), max_retry_wait_ms=cap_ms)
    first, second = agent.server.requests
    return second.at - first.at


@on(Chat)
def test_retry_after_in_seconds(agent: Agent) -> None:
    assert 2 <= wait_after(agent, "2", 30_000) < 10


@on(Chat)
def test_retry_after_as_a_date(agent: Agent) -> None:
    then = int(time.time()) + 3
    assert wait_after(agent, formatdate(then, usegmt=True), 30_000) < 10
    assert agent.server.requests[1].at >= then - 0.1


@on(Chat)
@pytest.mark.parametrize(
    ("retry_after", "least"),
    [("3600", 0.2), ("Fri, 01 Jan 2100 00:00:00 GMT", 0.2), ("9" * 30, 0), ("-1", 0), ("NaN", 0)],
)
def test_retry_after_is_capped(agent: Agent, retry_after: str, least: float) -> None:
    assert least <= wait_after(agent, retry_after, 200) < 5


@on_all
@pytest.mark.parametrize(
    ("breaks", "at"),
    [
        ("error", Point.AFTER_CALLS),
        ("end", Point.IN_CALL),
        ("end", Point.AFTER_CALLS),
        ("drop", Point.IN_CALL),
    ],
)
def test_a_broken_stream_runs_no_call(
    agent: Agent, breaks: Literal["error", "end", "drop"], at: Point
) -> None:
    error = agent.fail(*[Reply("Un moment…", [echo(1)], breaks=breaks, at=at)] * ATTEMPTS)
    assert agent.server.refusals == []
    assert error["code"] == "INFRA_UNAVAILABLE"
    assert breaks != "error" or TROUBLE in error["message"]


@on_all
def test_a_call_cut_short_by_the_output_limit_does_not_run(agent: Agent) -> None:
    # The defaults would make it valid, were its arguments taken for empty.
    result = agent.run(Reply(calls=[echo("never finished")], out_of_tokens=True), Reply(TEXT))
    assert agent.server.refusals == []
    assert all(call["status"] == "error" for call in result["calls"])
    assert result["status"] == "error" or result["answer"] == TEXT


@on(Chat)
@pytest.mark.parametrize("finish_reason", ["", "abort"])
def test_not_every_finish_reason_means_a_finished_reply(agent: Agent, finish_reason: str) -> None:
    # Some servers put "" where OpenAI puts null, and vLLM says "abort" of a request that it gave up.
    unfinished = Reply(events=[fragment("echo", "", index=0, id="1"), chunk({}, finish_reason)])
    agent.fail(*[unfinished] * ATTEMPTS)


FAILED = {"status": "failed", "output": [], "error": {"code": "server_error", "message": TROUBLE}}


@pytest.mark.parametrize(
    ("protocol", "events", "reason"),
    [
        (Chat, [chunk({}, "filter"), "[DONE]"], "filter"),
        (Responses, [{"type": "response.failed", "response": FAILED}], TROUBLE),
        (
            Anthropic,
            [{"type": "message_delta", "delta": {"stop_reason": "refusal"}}, {"type": "message_stop"}],
            "refus",
        ),
        (Gemini, [{"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}], "PROHIBITED_CONTENT"),
        (Gemini, [{"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}], "MALFORMED_FUNCTION_CALL"),
    ],
)
def test_a_withheld_reply_is_an_error_with_its_reason(agent: Agent, events: list[Event], reason: str) -> None:
    assert reason in agent.fail(*[Reply(events=events)] * ATTEMPTS)["message"]
    # A refusal would only be given, and paid for, again.
    assert reason in (TROUBLE, "MALFORMED_FUNCTION_CALL") or len(agent.server.requests) == 1


# The key. Every run above also checks that it is not printed.


@on_all
def test_a_key_that_the_server_quotes_is_not_printed(agent: Agent) -> None:
    agent.env = dict.fromkeys(agent.env, "another") | {"MY_KEY": agent.server.key, "SKILLCELL_LOG": "trace"}
    error = agent.fail(Failure(401, f"Incorrect API key provided: {agent.server.key}."))
    assert "Incorrect API key" in error["message"]
    assert (agent.server.refusals, len(agent.server.requests)) == ([], 1)


@on(Chat)
def test_a_key_in_an_error_event_is_not_printed(agent: Agent) -> None:
    event = agent.server.error(Failure(401, f"{agent.server.key} has expired"))
    assert "has expired" in agent.fail(*[Reply(events=[event])] * ATTEMPTS)["message"]


@on(Anthropic)
def test_the_key_does_not_follow_a_redirect(agent: Agent) -> None:
    with Anthropic() as other:
        agent.fail(Failure(307, "Moved", {"Location": f"{other.url}/messages"}))
    assert not any(agent.server.key in str(request.headers) for request in other.requests)


@on(Anthropic)
def test_a_missing_key_is_named(agent: Agent) -> None:
    agent.env = {}
    process = agent.start(api_key_env="MY_KEY")
    agent.finish(process)
    assert (process.returncode != 0, agent.server.requests) == (True, [])
    assert "MY_KEY" in agent.printed


# The servers themselves: each must refuse a request of ours with one thing spoiled.

Spoiler = Callable[[Json], object]
SPOILED_SCHEMAS: dict[type[Server], list[Json]] = {
    Chat: [{"properties": {"a": {"pattern": "a"}}}, {"properties": {"a": {"type": "array"}}}],
    Responses: [{"properties": {"a": {"type": "object"}}}, {"properties": {"a": {"type": "array"}}}],
    Anthropic: [{"oneOf": []}, {"anyOf": []}, {"allOf": []}],
    Gemini: [{"$schema": AWKWARD["$schema"]}],
}
SPOILED_HISTORIES: dict[type[Server], list[tuple[str, Spoiler]]] = {
    Chat: [
        ("did not have response", lambda body: body["messages"].pop()),
        ("does not match", lambda body: body["tools"][0]["function"].update(name="a.b")),
    ],
    Responses: [
        ("No tool output", lambda body: body["input"].pop()),
        ("required 'reasoning'", lambda body: body["input"].pop(-5)),
        ("not persisted", lambda body: body["input"][-5].pop("encrypted_content")),
    ],
    Anthropic: [
        ("without `tool_result`", lambda body: body["messages"][-1]["content"].pop(0)),
        ("must remain", lambda body: body["messages"][-2]["content"].pop(1)),
        ("`system` differs", lambda body: body.update(system="Another")),
        ("`tools` differs", lambda body: body["tools"].pop()),
        ("`history` differs", lambda body: body["messages"][0].update(content="Another")),
    ],
    Gemini: [
        ("must match", lambda body: body["contents"][-1]["parts"].pop(0)),
        (
            "missing a thought",
            lambda body: [it.pop("thoughtSignature", 0) for it in body["contents"][-2]["parts"]],
        ),
        ("Corrupted", lambda body: body["contents"][-2].update(parts=first_call(body["contents"][-2]))),
    ],
}


def first_call(content: Json) -> list[Json]:
    return [part for part in content["parts"] if "functionCall" in part][:1]


@on_all
def test_the_server_is_strict(agent: Agent, protocol: type[Server]) -> None:
    agent.succeed(Reply(calls=[echo(1), echo(2)]))
    first, second = agent.server.requests
    for spoiled in SPOILED_SCHEMAS[protocol]:
        body = copy.deepcopy(first.body)
        agent.server.tools(body)["echo"].update(spoiled)
        with pytest.raises(Failure):
            agent.server.check(replace(first, body=body))
    for refusal, spoil in SPOILED_HISTORIES[protocol]:
        body = copy.deepcopy(second.body)
        spoil(body)
        with pytest.raises(Failure, match=refusal):
            agent.server.check(replace(second, body=body))
    for header in {"authorization", "x-api-key", "x-goog-api-key", "anthropic-version"}:
        if header in first.headers:
            headers = copy.deepcopy(first.headers)
            del headers[header]
            with pytest.raises(Failure):
                agent.server.check(replace(first, headers=headers))
