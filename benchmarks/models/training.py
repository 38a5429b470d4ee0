"""Times a training step of a small transformer, whose losses must follow eager PyTorch's."""

import copy
import time

import torch
import transformers

from benchmarks import peers
from tilery.timing import median_time

_CHECKED_STEPS = 5


def stepper(model, contestant, tokens):
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    forward = peers.compiled(model, contestant, freezing=False)
    update = peers.compiled(optimizer.step, contestant, freezing=False)

    def step():
        loss = forward(input_ids=tokens, labels=tokens).loss
        loss.backward()
        update()
        optimizer.zero_grad()
        return loss.detach()

    return step


def main():
    torch.manual_seed(0)
    sizes = {"n_layer": 4, "n_embd": 256, "n_head": 4, "n_positions": 128, "vocab_size": 2048}
    config = transformers.GPT2Config(
        **sizes, bos_token_id=0, eos_token_id=0, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0, use_cache=False
    )
    model, tokens = transformers.GPT2LMHeadModel(config), torch.randint(config.vocab_size, (8, 128))
    steps = {each: stepper(copy.deepcopy(model), each, tokens) for each in ("Eager", "Tilery")}
    losses = [torch.stack([step() for _ in range(_CHECKED_STEPS)]) for step in steps.values()]
    torch.testing.assert_close(*losses, rtol=1e-3, atol=0)
    times = dict.fromkeys(steps, float("inf"))
    for contestant in [*steps] * 3:
        time.sleep(0.05)
        times[contestant] = min(times[contestant], median_time(steps[contestant], 1))
    peers.print_headings("Eager, ms", "Tilery, ms", "Ratio")
    peers.print_row(
        *(f"{each * 1e3:.0f}" for each in times.values()), f"{times['Eager'] / times['Tilery']:.2f}"
    )


if __name__ == "__main__":
    main()
