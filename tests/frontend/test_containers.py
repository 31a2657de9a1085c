"""Lists, tuples, dicts, sets and strings."""

import collections

import numpy as np

from tests.frontend.checking import agrees, raises, refused, same_result

WEIGHTS = {"w0": 0.5, "w1": -1.5, "w2": 2.0}
ACTIVE = {0, 3}
EDGES = [(k % 6, (5 * k + 1) % 6, 0.1 * k) for k in range(50)]


@agrees
def test_keys_built_from_a_loop_index(x):
    made = {}
    for i in range(3):
        made["h" + str(i)] = WEIGHTS[f"w{i}"] * x[i]
    return made["h0"] * made["h%d" % 2] + sum(made.get(f"h{k}", 1.0) for k in range(4))  # noqa: UP031


@agrees
def test_dict_methods(x):
    table = dict(zip("abc", x, strict=False)) | dict.fromkeys(["d", "e"], x[3])
    alias = table
    table |= {"f": x[4]}
    table.update(a=table.pop("b") * 2)
    table.update(zip("gh", x[4:], strict=True))
    table.setdefault("i", x[5])
    del table["c"]
    for _ in range(len(x)):
        for key in table:
            table[key] = table[key] * 0.9 + 0.1 * table["a"]
    return sum(value**2 for value in alias.values()) + len({**table, "z": 0}) + table[max(table, key=table.get)]


@agrees
def test_collections(x):
    sums = collections.defaultdict(float)
    for name, value in zip("ababab", x, strict=True):
        sums[name] += value**2
    ordered = collections.OrderedDict(sums)
    return ordered["a"] * ordered["b"]


@agrees
def test_dict_looked_up_by_a_run_time_key(x):
    rates = {0: x[0], 1: x[1] ** 2, 2: 3.0}
    return sum(rates[int(abs(value))] * rates.get(int(value), 0.5) for value in x)


@raises(KeyError, "w3")
def test_missing_key(x):
    return x[0] * WEIGHTS["w3"]


@agrees
def test_sets(x):
    return sum(x[i] ** 2 for i in range(len(x)) if i in ACTIVE or i in {4, 5}) + len({k % 2 for k in (1, 2, 3)})


@agrees
def test_long_list_of_tuples(x):
    total = 0.0
    for i, j, stiffness in EDGES:
        total += stiffness * (x[i] - x[j]) ** 2
    return total


@agrees
def test_table_of_lists(x):
    n = len(x)
    table = [[0.0] * (n + 1) for _ in range(n + 1)]
    for i in range(1, n + 1):
        for j in range(1, n + 1):
            table[i][j] = max(table[i - 1][j], table[i][j - 1]) * 0.9 + x[i - 1] * x[j - 1] * i
    return table[n][n]


@agrees
def test_short_rows_in_a_long_list(x):
    rows = [[0.0, 1.0] for _ in x]
    for i in range(len(x)):
        rows[i][i % 2] += x[i] ** 2
        rows[i].append(x[0])
    return sum(a * b * c for a, b, c in rows)


@agrees
def test_swapped_lists(x):
    previous, current = [1.0] * len(x), [0.0] * len(x)
    for _ in range(3):
        for j in range(len(x)):
            current[j] = previous[j - 1] * x[j] + previous[j]
        previous, current = current, previous
    return sum(previous)


@agrees
def test_swapped_short_lists(x):
    previous, current = [1.0, 2.0], [0.0, 0.0]
    for value in x:
        current[0], current[1] = previous[1] * value, previous[0] + value
        previous, current = current, previous
    return previous[0] * current[1]


@agrees
def test_arrays_replaced_in_a_list(x):
    levels = [None] * len(x)
    levels[0] = x
    for k in range(1, len(x)):
        levels[k] = np.sin(levels[k - 1])
    return levels[-1].sum()


@agrees
def test_list_as_a_queue(x):
    window, total = [], 0.0
    for value in x:
        window.append(value)
        if len(window) > 3:
            window.pop(0)
        total += sum(window) ** 2
    return total


@agrees
def test_list_methods_at_run_time_length(x):
    items = [value for value in x if value > -1]
    items.insert(1, x[0] * x[1])
    items.reverse()
    del items[0]
    items.remove(x[3])
    position = items.index(max(items))
    weighted = sum(k * item for k, item in enumerate(items))
    items.sort(reverse=True)
    second = items[1]
    items.clear()
    return weighted * position + second + len(items)


@agrees
def test_sorting_by_key(x):
    order = sorted(range(len(x)), key=lambda i: abs(x[i]))
    pairs = sorted([(x[0], 1), (x[1], 2), (x[0], 0)])
    nearest, where = min((abs(value - 0.5), i) for i, value in enumerate(x))
    return x[order[0]] * x[order[-1]] ** 2 + pairs[1][0] * (pairs[2][1] + 1) + nearest * where


@agrees
def test_sequences_rebuilt_in_a_loop(x):
    grown, longer = (), []
    for i in range(3):
        grown = (*grown, x[i] ** 2)
    for value in x:
        longer = longer + [value * grown[1]]  # noqa: RUF005
    return max(*grown) * sum(longer)


@agrees
def test_list_grown_in_a_loop_is_unpacked(x):
    parts = []
    for i in range(3):
        parts.append(x[i : i + 2] * i)
    first, *others = parts
    return np.sum(np.hypot(*others) + first)


@agrees
def test_in_place_operators_keep_the_list(x):
    items = alias = [x[0], x[1]]
    items *= 2
    items += (x[2],)
    items[1:3] = [x[3]]
    return sum(alias) * len(alias)


@agrees
def test_list_of_arrays_made_in_a_branch(x):
    if x[0] > 0:
        states = [x]
        for _ in range(3):
            states.append(states[-1] * x)
    else:
        states = [x, x, x, x]
    return states[2].sum()


@same_result
def test_grown_lists_as_results(x):
    numbers, records, arrays = [], [], []
    for i, value in enumerate(x):
        if value > 0:
            numbers.append(value)
            records.append({"at": i, "value": float(value), "note": None})
            arrays.append((i, x[:i] * value))
    return numbers, records, arrays


@same_result
def test_strings(x):
    name = "_".join(part.upper() for part in ["a", "b"])
    return name.lower().split("_"), repr(name), f"{name!r:>8}{1.5:.2f}", name[::-1] * 2, "B" in name


@refused("Use a list")
def test_deque(x):
    return sum(collections.deque(x, maxlen=2))


@refused("adds or removes keys")
def test_key_added_on_one_path(x):
    found = {}
    if x[0] > 0:
        found["positive"] = x[0]
    return sum(found.values())
