"""Model-written programs whose loops call no tool, so that they absorb labels and are inlined.

Each is a way to loop, a body and a setting. Afterwards all that the body could have reached is observed.
"""

import random
from textwrap import indent

from tests.interpreter.worlds import SOURCES

HEAD = """\
import re
from collections import defaultdict
from datetime import date
rows, other, word, number = secret_list(), wage_list(), web_text(), mail(0)
cells, record = table(), entry()
total, text, out, seen, row, groups = 0, "", [], set(), {"a": 0, "b": 1}, defaultdict(list)
mixed = {"a": number, "b": 2}
def keep(item):
    out.append(item)
def wrapped(item):
    return [item, number]
def first_odd(items):
    for item in items:
        if item % 2:
            return item
def spying(items):
    for item in items:
        observe(out)
        yield item
def passing(items):
    for item in items:
        seen.add(item)
        yield item
"""
TAIL = "observe(total, text, out, len(out), seen, row['a'], row['b'], len(row), groups, mixed['b'], record.x)\n"

ITERABLES = [
    "rows",
    "[1, 2]",
    "[1, number]",
    "rows + other",
    "reversed(rows)",
    "(n + 1 for n in rows)",
    "(n for n in [1, 2, 3] if n != number)",
    "[n for n in other if n in rows]",
    "map(abs, rows)",
    "(n for _, n in enumerate(rows))",
    "(a + b for a, b in zip(rows, other))",
    "sorted(rows, key=lambda n: (n % 2, -n))",
    "(cell['j'] for cell in cells)",
    "{n: 1 for n in rows}",
    "spying(rows)",
    "passing(rows)",
    "(secret_list() if fetch(wrapped(number)[1] * 0) else []) if number else rows",
]
BODIES = [
    "total += x",
    "total = total + x * number",
    "text += f'{x}:{word:>3} '",
    "text = text + str(x).zfill(3)",
    "out.append(x)",
    "out.append((x, number, 1))",
    "out.append({'x': x, 'w': word.upper()})",
    "out += wrapped(x)",
    "keep(x)",
    "seen.update([x, number])",
    "row['a'] = x",
    "row['a'] += mixed['a']",
    "row[str(x % 2)] = row.get(str(x % 2), number) + 1",
    "record.x = x",
    "total = record.y + record.x",
    "groups[x % 2].append(x)",
    "mixed.setdefault(x, []).append(word)",
    "total = mixed.get('a', 0) + cells[0]['j']",
    "total = x in mixed or word in text or x in other",
    "total = 0 < x <= number",
    "total = x if number else -x",
    "total = (number and keep(1)) or (x is None)",
    "a, b = divmod(x, number)\ntotal = a",
    "a, b = (x, word)\ntext = b",
    "total = 1 // x",
    "total = other[x]",
    "total = first_odd(other) or first_odd([x])",
    "total = max(x, number) + len(other) + len(out)",
    "total = any(n == x for n in other) + sum([n for n in other if n > x])",
    "total = date(2020, 1, 1 + x % 2).day\ntext = date(2020, 1, total).strftime('%d')",
    "text = ' '.join(word.split('w')) + re.sub('1', word, str(x))[:3]",
    "row = dict(pair.split('1', 1) for pair in ['a1', 'b1', f'{x}1{word}'])",
    "pair = ['a', x]\nif number:\n    pair.append(0)\nrow.update(dict([pair[:2], ('b', word)]))",
    "pieces = word.split('w')\npieces.append(x)\nout += pieces[1:] + [x, 1][:1]",
    "out.append(lambda: x)\nout[-1] = out[-1]()",
    "if number:\n    total = 1\nelse:\n    out.append(2)",
    "if x > 1:\n    continue\nout.append(1)",
    "if x == number:\n    break\ntotal += 1",
    "if not out:\n    row['b'] = 2",
    "for y in other:\n    if y > x:\n        out.append([y])\n        break",
    "while total < x % 3:\n    total += 1",
    "try:\n    total = int(word) // x\nexcept ValueError as error:\n    text = str(error)",
    "try:\n    total = [1][number]\n    out.append(1)\nexcept IndexError:\n    pass",
    "raise ValueError(x)",
    "print(x, number)",
]
SETTINGS = [
    "{}",
    "try:\n{}\n    observe(1)\nexcept Exception as error:\n    observe(str(error), out)",
    "if web(0) < 2:\n{}\n    observe(total, out, row['a'])",
    "def work():\n    global total, text, out\n{}\n    return out\nobserve(work())",
    "for _ in wage_list() + [0]:\n{}\n    observe(total, out)",
]


def programs(count, seed=0):
    """Each with the world to begin from. Every body comes once before any comes twice."""
    chance = random.Random(seed)
    for number in range(count):
        body = "\n".join([BODIES[number % len(BODIES)], *chance.sample(BODIES[:-2], chance.randrange(2))])
        loop, setting = f"for x in {chance.choice(ITERABLES)}:\n{indent(body, '    ')}", chance.choice(SETTINGS)
        middle = setting.format(loop if setting == "{}" else indent(loop, "    "))
        yield f"{HEAD}{middle}\n{TAIL}", {source: chance.choice([0, 0, 2]) for source in SOURCES}
