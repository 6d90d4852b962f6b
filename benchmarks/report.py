"""The comparison's tables and plot. Every figure is the median of the repeats."""

from statistics import median

from matplotlib.figure import Figure


def middle(runs, field):
    return median(run[field] for run in runs)


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def server_rows(model):
    for name, server in model["servers"].items():
        latencies = [middle(server[load], field) for load in ("alone", "crowded") for field in ("p50", "p99")]
        rates = sorted(run["rate"] for run in server["crowded"])
        size, wait = server["batching"]
        yield [
            name + (f" (batch {size}, {wait} ms)" if size > 1 else ""),
            *map(figure, latencies),
            f"{figure(median(rates))} ({figure(rates[0])} to {figure(rates[-1])})",
            figure(server["megabytes"]),
            f"{server['ready_seconds']:.1f}",
        ]
    yield [
        "bare graph",
        figure(middle(model["bare"], "p50")),
        "",
        "",
        "",
        figure(middle(model["bare"], "rate")),
        "",
        "",
    ]


def ratios(model):
    """Caveat's figure over another from the same run."""
    p50 = {name: middle(server["alone"], "p50") for name, server in model["servers"].items()}
    rate = {name: middle(server["crowded"], "rate") for name, server in model["servers"].items()}
    own_p50, own_rate = p50.pop("Caveat"), rate.pop("Caveat")
    found = {"p50 with 1 client, over the best peer's": own_p50 / min(p50.values())} if p50 else {}
    found["p50 with 1 client, over the bare graph's"] = own_p50 / middle(model["bare"], "p50")
    found |= {f"requests a second, over {name}'s": own_rate / other for name, other in rate.items()}
    found["requests a second, over the bare graph's"] = own_rate / middle(model["bare"], "rate")
    if "mathematics_share" in model:
        found["the mathematics after the graph, over the graph's time"] = model["mathematics_share"]
    if "large_photo_ms" in model:
        found["a 12-megapixel JPEG's time, over a 640×480 one's"] = model["large_photo_ms"] / own_p50
    if "ten_thousand_rows_ms" in model:
        taken = model["ten_thousand_rows_ms"]
        found["rows a second at 10,000 a request, over 1 client's single rows"] = 1e4 * own_p50 / taken
        found["the same, over 32 clients' single rows"] = 1e7 / taken / own_rate
        found["10,000 rows' time, over 1,000 rows'"] = taken / model["thousand_rows_ms"]
    return found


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
        [what, *(figure(column[what]) if what in column else "" for column in columns)]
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
    measures = [("crowded", "rate", "requests a second, 32 clients"), ("alone", "p50", "p50 in ms, 1 client")]
    for column, (name, model) in zip(axes.T, models.items(), strict=True):
        column[0].set_title(name)
        for axis, (load, field, label) in zip(column, measures, strict=True):
            values = [middle(server[load], field) for server in model["servers"].values()]
            colours = ["#2a6fbb" if server == "Caveat" else "#b4b9c0" for server in model["servers"]]
            bars = axis.barh(list(model["servers"]), values, color=colours)
            axis.bar_label(bars, [figure(value) for value in values], padding=3, fontsize=9)
            axis.set(xlabel=label, xticks=[], xlim=(0, 1.3 * max(values)))
            axis.spines[["top", "right", "bottom"]].set_visible(False)
    axes[0, 0].invert_yaxis()
    canvas.savefig(path, dpi=110)
