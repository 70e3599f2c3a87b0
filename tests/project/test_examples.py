"""The chat example and the recipes, against a server that records their prompts."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from daypack import INSTRUCTION
from tests.support.deployment import ENVIRONMENT
from tests.support.recording import recording

ROOT = Path(__file__).resolve().parents[2]
REPLY = "Revise subnet masks."
START, *RECIPES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.DOTALL)


def as_a_model(path, _):
    if path.endswith("/messages"):
        usage = {"input_tokens": 1, "output_tokens": 1}
        content = [{"type": "text", "text": REPLY}]
        return (
            200,
            {},
            {"id": "1", "type": "message", "role": "assistant", "model": "m", "content": content, "usage": usage},
        )
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": REPLY}}
    return 200, {}, {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}


def run(arguments, folder, stdin="", **variables):
    own = {name: value for name, value in ENVIRONMENT.items() if not name.startswith(("OPENAI", "ANTHROPIC", "LANG"))}
    options = {"cwd": folder, "env": own | variables, "input": stdin, "capture_output": True, "text": True}
    ran = subprocess.run([sys.executable, *arguments], **options, timeout=120)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


@pytest.mark.slow
@pytest.mark.parametrize("recipe", RECIPES, ids=["openai", "anthropic", "pydantic-ai", "langchain"])
def test_a_recipe_sends_the_instruction_and_the_packets_exact_text(recipe, tmp_path):
    (tmp_path / "context.py").write_text(START)
    (tmp_path / "recipe.py").write_text(recipe)
    with recording(as_a_model) as (address, prompts):
        keys = {"OPENAI_API_KEY": "none", "ANTHROPIC_API_KEY": "none"}
        printed = run(["recipe.py"], tmp_path, OPENAI_BASE_URL=f"{address}/v1", ANTHROPIC_BASE_URL=address, **keys)
    [prompt] = prompts
    system = (
        "".join(block["text"] for block in prompt["system"]) if "system" in prompt else prompt["messages"][0]["content"]
    )
    packet = run(["-m", "daypack", "packet", "ada", "--spec=study"], tmp_path)
    assert "Subnetting" in packet
    assert system == f"{INSTRUCTION}\n\n{packet}"
    assert printed.strip().endswith(REPLY)


@pytest.mark.parametrize("where", ["in-process", "service"])
def test_the_assistants_whole_prompt_fits_and_says_what_was_cut(where, tmp_path, running_embedded, user):
    typed = [
        *(f"/stuck Topic {number}" for number in range(9)),
        "/learned Topic 8",
        "What does a subnet mask do?",
        "And DNS?",
    ]
    flags = [f"--user={user}", "--model=m", "--prompt-chars=1200"]
    flags += [f"--daypack={running_embedded.api.http.base_url}"] if where == "service" else []
    with recording(as_a_model) as (address, prompts):
        printed = run(
            [ROOT / "examples/chat/assistant.py", f"--endpoint={address}/v1", *flags], tmp_path, "\n".join(typed)
        )
    assert printed.splitlines() == ["Noted."] * 10 + [REPLY] * 2
    assert [len(prompt["messages"]) for prompt in prompts] == [2, 4]
    for prompt, cited in zip(prompts, ["Subnet masks", "DNS"], strict=True):
        assert sum(len(message["content"]) for message in prompt["messages"]) <= 1200
        packet = json.loads(prompt["messages"][0]["content"].partition(INSTRUCTION)[2])
        assert packet["citations"][0]["title"] == cited
        assert packet["truncated"][0] == {"field": "open_gaps", "shown": len(packet["open_gaps"]), "total": 8}
        assert 0 < len(packet["open_gaps"]) < 6
