"""Many clients, good and bad, against a server on a tiny model that has too few places and too few pages for them.

Every answer must equal the one that a plain server gave to the same request alone. It needs only Python, and Linux.
"""

import argparse
import contextlib
import json
import random
import re
import socket
import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from server import PROGRAM, TINY, Server, serve

Json = dict[str, Any]

MODEL = [
    "max_target_length=192",
    "max_position_embeddings=192",
    "chat_template={% for m in messages %}<s>{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:",
]
PLAIN = ["enable_prefix_caching=false", "use_chunked_prefill=false", "max_concurrent_decodes=1"]
CROWDED = [
    "max_queued_requests=24",
    "max_concurrent_decodes=12",
    "pagedattn_tokens_per_page=8",
    "pagedattn_num_pages=72",
    "prefill_chunk_size=16",
    "speculative_tokens=3",
    "max_request_bytes=65536",
    "client_timeout_seconds=5",
]
WORDS = ["it", "was", "the", "best", "of", "times", "café", "☃", "river", "and", "nobody", "came", "42", ".", ","]
BAD_JSON = [
    b"",
    b"{",
    b"[1]",
    b'{"prompt": "\xff"}',
    b"[" * 5000,
    b'{"prompt": "a", "tempo": 1}',
    b'{"prompt": [9999]}',
]


def random_request(chance: random.Random) -> Json:
    def text() -> str:
        start = chance.choice(["", "it was the best of times and nobody came to the river . ", "42 , 42 , 42 , 42 , "])
        return start + " ".join(chance.choices(WORDS, k=chance.randint(1, 8)))

    request: Json = {"max_tokens": chance.randint(1, 60), "seed": chance.getrandbits(32), "n": chance.choice([1, 1, 2])}
    request |= chance.choice([{"temperature": 0}, {"temperature": 0}, {"top_p": 0.9}, {"frequency_penalty": 0.5}])
    request |= chance.choice([{}, {"ignore_eos": True}, {"stop": ["e ", "th"]}])
    if chance.random() < 0.3:
        return request | {"messages": [{"role": "user", "content": text()}], "logprobs": chance.random() < 0.5}
    request |= chance.choice([{}, {}, {"logprobs": 2}, {"logprobs": 1, "echo": True}])
    return request | {"prompt": chance.choice([text(), [text(), text()]])}


def path_of(request: Json) -> str:
    return "/v1/chat/completions" if "messages" in request else "/v1/completions"


def gist(objects: list[Json]) -> Json:
    """What a whole answer and the chunks of a stream must agree on, to the bit."""
    choices: dict[int, Json] = {}
    for piece in (choice for item in objects for choice in item["choices"]):
        whole = choices.setdefault(piece["index"], {"text": ""})
        whole["text"] += piece["text"] if "text" in piece else (piece.get("message") or piece["delta"])["content"]
        whole["finish_reason"] = piece["finish_reason"]
        for name, values in (piece["logprobs"] or {}).items():
            whole.setdefault(name, []).extend(values or [])
    usage = objects[-1]["usage"]
    return {"choices": choices, "tokens": (usage["prompt_tokens"], usage["completion_tokens"])}


def post(server: Server, path: str, body: bytes) -> tuple[int, bytes]:
    with contextlib.closing(server.connect()) as connection:
        connection.request("POST", path, body)
        response = connection.getresponse()
        data = response.read()
    assert response.status == 200 or json.loads(data)["error"]["message"]
    assert response.status != 429 or response.getheader("Retry-After")
    return response.status, data


def ask(server: Server, request: Json, stream: bool) -> Json | None:
    """None if the queue is full."""
    extra = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    status, data = post(server, path_of(request), json.dumps(request | extra).encode())
    if status == 429:
        return None
    assert status == 200, data
    if not stream:
        return gist([json.loads(data)])
    *events, done, _ = data.split(b"\n\n")
    assert done == b"data: [DONE]", done
    return gist([json.loads(event.removeprefix(b"data: ")) for event in events])


def break_off(server: Server, request: Json, how: str, chance: random.Random) -> None:
    body = json.dumps(request | {"max_tokens": 80, "ignore_eos": True, "stream": how == "left a stream"}).encode()
    whole = f"POST {path_of(request)} HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body
    with socket.create_connection(("127.0.0.1", server.port), timeout=300) as client:
        client.sendall(whole[: chance.randrange(40, len(whole))] if how in ("left midway", "stalled") else whole)
        if how == "stalled":
            assert b" 408 " in client.recv(4096)
        elif how == "left a stream":
            for _ in range(chance.randint(1, 4)):
                client.recv(500)
        else:
            time.sleep(chance.random() / 100)


def act(server: Server, cases: list[tuple[Json, Json | None]], chance: random.Random) -> str:
    request, alone = chance.choice(cases)
    weights = {"whole": 30, "streamed": 30, "left a stream": 10, "left unanswered": 10, "left midway": 4, "stalled": 1}
    weights |= {"bad JSON": 6, "long prompt": 4, "large body": 2, "health": 3}
    [kind] = chance.choices(list(weights), list(weights.values()))
    if kind in ("whole", "streamed"):
        answer = ask(server, request, stream=kind == "streamed")
        assert answer in (None, alone), f"a wrong answer to {request}:\n{answer}\nand alone it was\n{alone}"
        return kind if answer else "429"
    if kind == "bad JSON":
        assert post(server, "/v1/completions", chance.choice(BAD_JSON))[0] == 400
    elif kind == "long prompt":
        status, data = post(server, "/v1/completions", json.dumps({"prompt": "far too long " * 300}).encode())
        assert (status, json.loads(data)["error"]["code"]) == (400, "context_length_exceeded")
    elif kind == "large body":
        assert post(server, "/v1/completions", b" " * 200_000)[0] == 413
    elif kind == "health":
        server.get("/health")
    else:
        break_off(server, request, kind, chance)
    return kind


def status_of(server: Server, name: str) -> int:
    found = re.search(rf"^{name}:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text(), re.MULTILINE)
    assert found
    return int(found[1])


def holdings(server: Server) -> dict[str, float]:
    held = {"threads": status_of(server, "Threads"), "files": len(list(Path(f"/proc/{server.pid}/fd").iterdir()))}
    metrics = server.metrics()
    held["pages to be had"] = int(metrics["kv_pages_free"] + metrics["kv_pages_cached"])
    return held | {name: metrics[name] for name in ("completions_queued", "completions_running", "completions_waiting")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--pause", type=float, default=1, help="seconds between the waves in which the clients come")
    parser.add_argument("--threads", type=int, default=2, help="that the model computes on")
    parser.add_argument("--program", type=Path, default=PROGRAM)
    parser.add_argument("--sanitized", action="store_true", help="lets memory grow, as a sanitizer's own records do")
    parser.add_argument("keys", nargs="*", metavar="KEY=VALUE", help="further keys for the crowded server")
    options = parser.parse_args()
    model = [TINY, *MODEL, f"threads={options.threads}"]

    chance = random.Random(0)
    with serve(*model, *PLAIN, program=options.program) as server:
        requests = [random_request(chance) for _ in range(min(200, 20 + int(options.seconds)))]
        cases = [(request, ask(server, request, stream=False)) for request in requests]

    with serve(*model, *CROWDED, *options.keys, program=options.program) as server:
        before = holdings(server)
        end = time.monotonic() + options.seconds

        def client(seed: int) -> Counter[str]:
            nonlocal end
            own, seen = random.Random(seed), Counter[str]()
            try:
                while time.monotonic() < end:
                    time.sleep(options.pause - time.monotonic() % options.pause)
                    seen[act(server, cases, own)] += 1
            except BaseException:
                end = 0
                raise
            return seen

        resident = []
        with ThreadPoolExecutor(options.clients) as pool:
            results = pool.map(client, range(options.clients))
            while time.monotonic() < end:
                resident.append(status_of(server, "VmRSS") / 1024)
                time.sleep(0.3)
            seen = sum(results, Counter[str]())
        deadline = time.monotonic() + 60
        while (after := holdings(server)) != before:
            assert time.monotonic() < deadline, f"it started with {before} and is left with {after}"
            time.sleep(0.2)
        metrics = server.metrics()

    quarters = [statistics.median(resident[i * len(resident) // 4 : (i + 1) * len(resident) // 4]) for i in range(4)]
    print(f"{options.clients} clients, {options.seconds:.0f} s, {seen.total()} requests: {dict(seen.most_common())}")
    print("engine:", {name: int(value) for name, value in metrics.items() if name.endswith("_total")})
    print("before and after:", after)
    print("resident MiB by quarter:", ", ".join(f"{mebibytes:.1f}" for mebibytes in quarters))
    assert seen["whole"] and seen["streamed"], "nothing was answered"
    assert seen["429"], "the queue was never full"
    # In a short run the server is still meeting new sizes of step.
    assert options.sanitized or options.seconds < 300 or quarters[3] < 1.05 * quarters[1], "memory grows"


if __name__ == "__main__":
    main()
