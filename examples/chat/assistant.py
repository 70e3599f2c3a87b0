"""A small study assistant, for any OpenAI-compatible endpoint. README.md beside it says how to run it."""

import argparse
import os
import re
import sys
from pathlib import Path

import httpx

from daypack import INSTRUCTION, Client, Daypack, DaypackError

ROLE = "You are a patient study assistant. Answer briefly, and cite the notes by their titles."
MAX_REMEMBERED_MESSAGES = 6
COMMANDS = "/goal TEXT, /stuck TOPIC, /learned TOPIC"

Message = dict[str, str]


def words_in(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", text.casefold())) - {"the", "and", "what", "how", "does", "why"}


def citations_for(question: str, notes: str) -> list[dict[str, object]]:
    """Stands in for your retrieval. It hands over every match: Daypack sorts and bounds them."""
    asked, found = words_in(question), list[dict[str, object]]()
    for note in notes.split("## ")[1:]:
        title, _, excerpt = note.partition("\n")
        if shared := asked & words_in(note):
            found.append({"title": title, "excerpt": excerpt.strip(), "score": round(len(shared) / len(asked), 2)})
    return found


class Assistant:
    def __init__(self, pack: Daypack | Client, model: httpx.Client, options: argparse.Namespace) -> None:
        self._pack = pack
        self._model = model
        self._options = options
        self._notes = options.notes.read_text(encoding="utf-8")
        self._history: list[Message] = []

    def record(self, command: str, text: str) -> str:
        events = {
            "/goal": ("state.updated", {"goal": text}),
            "/stuck": ("gap.opened", {"gap_id": text.casefold(), "topic": text}),
            "/learned": ("gap.closed", {"gap_id": text.casefold()}),
        }
        if command not in events or not text:
            return f"Ask a question, or use one of: {COMMANDS}."
        event_type, data = events[command]
        self._pack.publish({"type": event_type, "subject": self._options.user, "data": data})
        return "Noted."

    def answer(self, question: str) -> str:
        opening = f"{ROLE}\n\n{INSTRUCTION}\n\n"
        turns = [*self._history[-MAX_REMEMBERED_MESSAGES:], {"role": "user", "content": question}]
        packet = self._pack.packet(
            self._options.user,
            budget=self._options.prompt_chars,
            reserve=len(opening) + sum(len(turn["content"]) for turn in turns),
            inputs={"citations": citations_for(question, self._notes)},
        )
        messages = [{"role": "system", "content": opening + packet.text}, *turns]
        request = {"model": self._options.model, "messages": messages, "max_tokens": 300}
        reply: str = (
            self._model.post("chat/completions", json=request)
            .raise_for_status()
            .json()["choices"][0]["message"]["content"]
        )
        self._history = [*turns, {"role": "assistant", "content": reply}]
        return reply


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--endpoint", required=True, help="such as http://127.0.0.1:8080/v1")
    parser.add_argument("--model", required=True)
    parser.add_argument("--user", default="learner")
    parser.add_argument("--daypack", help="the address of `daypack serve`. Without it, Daypack runs in this process")
    parser.add_argument("--notes", type=Path, default=Path(__file__).with_name("notes.md"))
    parser.add_argument("--prompt-chars", type=int, default=12_000, help="the most that the whole prompt may have")
    options = parser.parse_args()

    headers = {"authorization": f"Bearer {key}"} if (key := os.environ.get("OPENAI_API_KEY")) else {}
    pack = Client(options.daypack, token=os.environ.get("DAYPACK_TOKEN")) if options.daypack else Daypack("study")
    with pack, httpx.Client(base_url=options.endpoint, headers=headers, timeout=300) as model:
        assistant = Assistant(pack, model, options)
        print(f"Ask a question, or use {COMMANDS}.", file=sys.stderr)
        for line in filter(None, map(str.strip, sys.stdin)):
            command, _, text = line.partition(" ")
            try:
                print(assistant.record(command, text) if line.startswith("/") else assistant.answer(line), flush=True)
            except (DaypackError, httpx.HTTPError) as error:
                print(f"Error: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()
