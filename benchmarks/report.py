"""The comparison's tables and plot."""

from statistics import median

from matplotlib.figure import Figure

from benchmarks.harness.rounds import ratio

# The turns that are no server's usual requests.
BARE, THOUSAND, TEN_THOUSAND, PHOTO = "bare graph", "1,000 rows", "10,000 rows", "12 megapixels"


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def server_rows(model):
    alone, crowded = model["alone"], model["crowded"]
    for name, server in model["servers"].items():
        size, wait = server["batching"]
        tuning = [f"{server['workers']} workers"] * (server["workers"] > 1) + [f"batch {size}, {wait} ms"] * (
            size > 1
        )
        yield [
            name + (f" ({', '.join(tuning)})" if tuning else ""),
            *(figure(load[name][field]) for load in (alone, crowded) for field in ("p50", "p99")),
            figure(median(crowded[name]["rates"])),
            figure(server["megabytes"]),
            f"{server['ready_seconds']:.1f}",
        ]
    yield [BARE, figure(alone[BARE]["p50"]), "", "", "", figure(median(crowded[BARE]["rates"])), "", ""]


def ratios(model):
    """Caveat's figure over another from the same round."""
    p50s = {name: turn["p50s"] for name, turn in model["alone"].items()}
    rates = {name: turn["rates"] for name, turn in model["crowded"].items()}
    own_p50s, own_rates, found = p50s["Caveat"], rates.pop("Caveat"), {}
    if peers := [ratio(own_p50s, p50s[name]) for name in model["servers"] if name != "Caveat"]:
        found["p50 with 1 client, over the best peer's"] = max(peers, key=lambda each: each[0])
    found["p50 with 1 client, over the bare graph's"] = ratio(own_p50s, p50s[BARE])
    for name, other in rates.items():
        found[f"requests a second, over {'the ' * (name == BARE)}{name}'s"] = ratio(own_rates, other)
    if "Mosec" in rates:
        found["p99 with 32 clients, over Mosec's"] = ratio(
            *(model["crowded"][name]["p99s"] for name in ("Caveat", "Mosec"))
        )
    if PHOTO in p50s:
        found["a 12-megapixel JPEG's time, over a 640×480 one's"] = ratio(p50s[PHOTO], own_p50s)
    if TEN_THOUSAND in p50s:
        taken = p50s[TEN_THOUSAND]
        found["rows a second at 10,000 a request, over 1 client's single rows"] = 1e4 * ratio(own_p50s, taken)
        found["10,000 rows' time, over 1,000 rows'"] = ratio(taken, p50s[THOUSAND])
    cells = {what: "{} ({} to {})".format(*map(figure, each)) for what, each in found.items()}
    if "mathematics_share" in model:
        cells["the mathematics after the graph, over the graph's time"] = f"{model['mathematics_share']:.1%}"
    return cells


def markdown(results):
    header = [
        "Server",
        "1 client: p50, ms",
        "p99",
        "32 clients: p50, ms",
        "p99",
        "Requests a second",
        "MB",
        "Ready, s",
    ]
    models = results["models"]
    parts = [f"### `{name}`\n\n{table(header, server_rows(model))}" for name, model in models.items()]
    columns = [ratios(model) for model in models.values()]
    rows = [
        [what, *(column.get(what, "") for column in columns)]
        for what in dict.fromkeys(what for column in columns for what in column)
    ]
    parts.append(table(["Caveat's", *(f"`{name}`" for name in models)], rows))
    together = results["together"]
    parts.append(
        f"All together: ready in {together['ready_seconds']:.1f} s, with {together['megabytes']:.0f} MB."
    )
    return "\n\n".join(parts)


def plot(results, path):
    models = results["models"]
    canvas = Figure(figsize=(0.8 + 2.8 * len(models), 4.6), layout="constrained")
    axes = canvas.subplots(2, len(models), sharey=True, squeeze=False)
    for column, (name, model) in zip(axes.T, models.items(), strict=True):
        column[0].set_title(name)
        measures = {
            "requests a second, 32 clients": [
                median(model["crowded"][each]["rates"]) for each in model["servers"]
            ],
            "p50 in ms, 1 client": [model["alone"][each]["p50"] for each in model["servers"]],
        }
        for axis, (label, values) in zip(column, measures.items(), strict=True):
            colours = ["#2a6fbb" if server == "Caveat" else "#b4b9c0" for server in model["servers"]]
            bars = axis.barh(list(model["servers"]), values, color=colours)
            axis.bar_label(bars, [figure(value) for value in values], padding=3, fontsize=9)
            axis.set(xlabel=label, xticks=[], xlim=(0, 1.3 * max(values)))
            axis.spines[["top", "right", "bottom"]].set_visible(False)
    axes[0, 0].invert_yaxis()
    canvas.savefig(path, dpi=110)
