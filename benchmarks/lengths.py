"""Text models at lengths that they have not seen, beside ONNX Runtime."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np

import quantdialect
from benchmarks.measure import Row
from benchmarks.models import SENTENCE, are_aligned, minilm
from examples import generation

ROUNDS, LENGTHS = 5, 20


def in_turn(contenders: Mapping[str, Callable[[int], object]]) -> dict[str, float]:
    """The median milliseconds of a round. No call is repeated to find its best time."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(ROUNDS):
        for name, run in contenders.items():
            start = time.perf_counter()
            run(number)
            times[name].append(time.perf_counter() - start)
    return {name: 1000 * statistics.median(each) for name, each in times.items()}


def sentence(length: int) -> dict[str, np.ndarray]:
    ids = np.array([[101, *np.resize(SENTENCE, length - 2), 102]])
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


def unseen_lengths(path: Path) -> Row:
    """Each round has lengths of its own, from 8 to 126 tokens."""
    program = quantdialect.Program(path, engine="iree", runtime="onnxruntime", threads=1)
    steps = {"ours": program.run, "peer": partial(generation.session_for(path).run, None)}
    rounds = [[sentence(8 + n + 6 * k) for k in range(LENGTHS)] for n in range(ROUNDS)]
    results: dict[str, list[np.ndarray]] = {name: [] for name in steps}
    for step in steps.values():
        step(sentence(128))

    def run(name: str, number: int) -> None:
        results[name] += [steps[name](inputs)[0].copy() for inputs in rounds[number]]

    times = in_turn({name: partial(run, name) for name in steps})
    assert all(map(are_aligned, results["ours"], results["peer"]))
    return Row(f"MiniLM at {LENGTHS} new lengths", times["ours"], "ONNX Runtime", times["peer"])


def generated_tokens(path: Path, count: int) -> Row:
    session = generation.session_for(path)
    program = quantdialect.Program(path, engine="iree", threads=1)
    steps = {"ours": program.run, "peer": partial(session.run, None)}
    tokens: dict[str, list[np.ndarray]] = {name: [] for name in steps}

    def run(name: str, number: int) -> None:
        prompt, cache = np.resize(SENTENCE, (1, 12 + number)), generation.empty_cache(session)
        tokens[name].append(generation.generate(steps[name], prompt, cache, count))

    times = in_turn({name: partial(run, name) for name in steps})
    assert all(map(np.array_equal, tokens["ours"], tokens["peer"]))
    work = f"4-bit distilgpt2, {count} tokens with a KV cache"
    return Row(work, times["ours"], "ONNX Runtime", times["peer"])


def rows(models: Path) -> Iterator[Row]:
    yield unseen_lengths(minilm(models))
    (folder := models / "distilgpt2").mkdir(exist_ok=True)
    yield generated_tokens(generation.quantized_model(folder), generation.NEW_TOKENS)
