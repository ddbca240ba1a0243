"""A small transformer that learns a text one character at a time, and then writes more of it.

python examples/character_transformer.py                 # learns its own source code
python examples/character_transformer.py novel.txt --steps 5000 --prompt "It was"
"""

import argparse
from pathlib import Path

import numpy as np

import minigrad as mg
from minigrad import nn, optim


class Block(nn.Module):
    """Each position first gathers from earlier ones, and then works on what it has."""

    def __init__(self, width, heads):
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.think = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.drop = nn.Dropout(0.1)

    def forward(self, x):
        batch, time, _ = x.shape
        q, k, v = self.project(x).reshape(batch, time, 3, self.heads, -1).transpose(2, 0, 3, 1, 4)
        gathered = nn.attention(q, k, v, causal=True).swapaxes(1, 2).reshape(x.shape)
        x = x + self.drop(self.merge(gathered))
        return x + self.drop(self.think(x))


class Transformer(nn.Module):
    """From characters, (batch, time), to scores for each one's successor."""

    def __init__(self, alphabet, context, width, layers, heads=4):
        self.characters = nn.Embedding(alphabet, width)
        self.positions = nn.Embedding(context, width)
        self.blocks = nn.Sequential(*[Block(width, heads) for _ in range(layers)])
        self.guess = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, alphabet))

    def forward(self, codes):
        x = self.characters(codes) + self.positions.weight[: codes.shape[1]]
        return self.guess(self.blocks(x))


def train(model, codes, context, steps, batch=16):
    adam = optim.AdamW(model.parameters(), lr=3e-3)

    @mg.jit
    def step(passages):
        adam.zero_grad()
        loss = nn.cross_entropy(model(passages[:, :-1]), passages[:, 1:], axis=-1)
        loss.backward()
        adam.step()
        return loss

    for n in range(1, steps + 1):
        starts = mg.random.generator().integers(len(codes) - context, size=(batch, 1))
        loss = step(codes[starts + np.arange(context + 1)])
        if n % 100 == 0 or n in (1, steps):
            print(f"step {n}: loss {loss:.3f}")


@mg.no_grad()
def sample(model, prompt, context, length, temperature):
    """Draw each character from the model's guess, and feed it back in."""
    model.eval()
    codes = list(prompt)
    for _ in range(length):
        scores = model(np.array([codes[-context:]])).numpy()[0, -1]
        # With Gumbel noise added, the highest score is a draw from their softmax.
        noise = mg.random.generator().gumbel(size=len(scores))
        codes.append(np.argmax(scores + temperature * noise))
    return codes


def read(path):
    """The text of a file in UTF-8, or in UTF-16 with its byte order mark."""
    utf16 = path.read_bytes()[:2] in (b"\xff\xfe", b"\xfe\xff")
    return path.read_text(encoding="utf-16" if utf16 else "utf-8-sig")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?", type=Path, default=Path(__file__), help="the text")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--context", type=int, default=64, help="how many characters it sees")
    parser.add_argument("--width", type=int, default=64, help="a multiple of 4")
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--prompt", default="", help="how the sample starts")
    parser.add_argument("--length", type=int, default=400, help="how many characters to write")
    parser.add_argument("--temperature", type=float, default=0.8, help="0 takes the likeliest")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    try:
        text = read(args.file)
    except (OSError, UnicodeError) as error:
        parser.error(f"cannot read {args.file} as text: {error}")
    if len(text) <= args.context:
        parser.error(f"{args.file} needs more than {args.context} characters, but has {len(text)}")
    if unknown := set(args.prompt) - set(text):
        parser.error(f"the prompt has characters that the text lacks: {sorted(unknown)}")
    if args.width % 4:
        parser.error(f"the width is split among 4 heads, so it cannot be {args.width}")

    alphabet = sorted(set(text))
    code = {character: k for k, character in enumerate(alphabet)}
    mg.seed(args.seed)
    model = Transformer(len(alphabet), args.context, args.width, args.layers)
    train(model, np.array([code[c] for c in text]), args.context, args.steps)
    prompt = [code[c] for c in args.prompt or text[0]]
    written = sample(model, prompt, args.context, args.length, args.temperature)
    print("".join(alphabet[k] for k in written))


if __name__ == "__main__":
    main()
