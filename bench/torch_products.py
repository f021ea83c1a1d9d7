"""PyTorch's products on the 27B's shapes, and its attention: a yardstick for a GPU's prefill."""

from collections.abc import Callable

import torch

SHAPES = [(34816, 5120), (5120, 17408), (16384, 5120), (5120, 6144)]
REPEATS = 20


def seconds(work: Callable[[], object]) -> float:
    for _ in range(3):
        work()
    start, end = (torch.Event("cuda", enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(REPEATS):
        work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / REPEATS / 1000


def noise(*shape: int) -> torch.Tensor:
    return torch.randn(*shape, device="cuda", dtype=torch.bfloat16)


def product_row(tokens: int, rows: int, columns: int) -> str:
    x, weights = noise(tokens, columns), noise(rows, columns)
    codes, weight_codes = ((30 * each).to(torch.int8) for each in (x, weights))
    times = [seconds(lambda: x @ weights.T), seconds(lambda: torch._int_mm(codes, weight_codes.T))]
    rates = [f"{2 * tokens * rows * columns / time / 1e12:.0f}" for time in times]
    return f"| {tokens} | {rows} x {columns} | {' | '.join(rates)} |"


def main() -> None:
    print("| Tokens | Weights | bf16 TFLOP/s | int8 TOPS |\n| --: | --- | --: | --: |")
    for tokens in (136, 2048):
        for rows, columns in SHAPES:
            print(product_row(tokens, rows, columns))
    q, k, v = noise(1, 24, 8192, 256), noise(1, 4, 8192, 256), noise(1, 4, 8192, 256)
    attend = torch.nn.functional.scaled_dot_product_attention
    taken = seconds(lambda: attend(q, k, v, is_causal=True, enable_gqa=True))
    print(f"\nOne layer's attention over 8,192 tokens takes {1000 * taken:.2f} ms.")


if __name__ == "__main__":
    main()
