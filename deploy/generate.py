"""Writes the Grafana dashboard, and the alert rules in the Prometheus Operator's form.

Run `python deploy/generate.py` after editing this file or `prometheus/alerts.yml`.
"""

import json
import textwrap
from pathlib import Path

HERE = Path(__file__).parent
SOURCE = {"type": "prometheus", "uid": "${datasource}"}
MODEL = 'model="$model"'
REQUESTS = "caveat_request_duration_seconds"


def rate(metric, by, where=MODEL):
    return f"sum by ({by}) (rate({metric}{{{where}}}[$__rate_interval]))"


def mean(histogram, by):
    return f"{rate(f'{histogram}_sum', by)} / {rate(f'{histogram}_count', by)}"


def quantiles(histogram, percents, where=MODEL):
    buckets = rate(f"{histogram}_bucket", "le", where)
    return {f"p{percent}": f"histogram_quantile({percent / 100}, {buckets})" for percent in percents}


def panel(kind, title, description, unit, targets, **more):
    return {
        "type": kind,
        "title": title,
        "description": description,
        "datasource": SOURCE,
        "targets": [{"refId": chr(ord("A") + at), **target} for at, target in enumerate(targets)],
        "fieldConfig": {"defaults": {"unit": unit, "min": 0}, "overrides": []},
        **more,
    }


def graph(title, description, unit, queries, stacked=False, dashed=()):
    """`queries` maps each legend to its expression."""
    targets = [{"legendFormat": legend, "expr": expression} for legend, expression in queries.items()]
    drawn = panel("timeseries", title, description, unit, targets)
    if stacked:
        drawn["fieldConfig"]["defaults"]["custom"] = {"stacking": {"mode": "normal"}, "fillOpacity": 40}
    dash = {"id": "custom.lineStyle", "value": {"fill": "dash", "dash": [10, 10]}}
    drawn["fieldConfig"]["overrides"] = [
        {"matcher": {"id": "byName", "options": legend}, "properties": [dash]} for legend in dashed
    ]
    return drawn


def all_models():
    in_service = panel(
        "table",
        "Version and device",
        "What is in service, and on how many replicas.",
        "none",
        [
            {
                "expr": "count by (model, version, provider) (caveat_model_info)",
                "format": "table",
                "instant": True,
            }
        ],
        transformations=[
            {
                "id": "organize",
                "options": {"excludeByName": {"Time": True}, "renameByName": {"Value": "replicas"}},
            }
        ],
    )
    answered = rate(f"{REQUESTS}_bucket", "model, le", 'model!="", status="200"')
    return [
        in_service,
        graph(
            "Requests",
            "Prediction requests a second.",
            "reqps",
            {"{{model}}": rate(f"{REQUESTS}_count", "model", 'model!=""')},
        ),
        graph(
            "p95 latency",
            "Of answered requests.",
            "s",
            {"{{model}}": f"histogram_quantile(0.95, {answered})"},
        ),
        graph(
            "OOD share over the limit",
            "Each model's OOD share divided by its own limit. Familiar traffic stays below 1.",
            "none",
            {"{{model}}": "caveat:ood_share:ratio30m / max by (model, version) (caveat_ood_rate_limit)"},
        ),
    ]


def speed():
    failed = rate(f"{REQUESTS}_count", "status", f'{MODEL}, status!="200"')
    unnamed = rate(f"{REQUESTS}_count", "status", 'model="", status!="200"')
    batches = {"mean": mean("caveat_batch_size", "model")} | quantiles("caveat_batch_size", [95])
    return [
        graph(
            "Rate",
            "One request can hold many inputs.",
            "ops",
            {
                "requests": rate(f"{REQUESTS}_count", "model"),
                "inputs": rate("caveat_predictions_total", "model"),
            },
        ),
        graph(
            "Errors",
            "By status. A request that fails before it names a served model has none.",
            "reqps",
            {"{{status}}": failed, "{{status}}, no model": f"{unnamed} > 0"},
        ),
        graph(
            "Latency",
            "Of answered requests.",
            "s",
            quantiles(REQUESTS, [50, 95, 99], f'{MODEL}, status="200"'),
        ),
        graph(
            "Time by stage",
            "The mean for a request. A growing queue stage means too much load.",
            "s",
            {"{{stage}}": mean("caveat_stage_duration_seconds", "stage")},
            stacked=True,
        ),
        graph("Batch size", "Inputs in one run of the graph. It grows with load.", "none", batches),
        graph(
            "Queue depth",
            "Accepted requests that wait for inference.",
            "none",
            {"{{instance}}": f"caveat_queue_depth{{{MODEL}}}"},
        ),
    ]


def trust():
    # Only the tenths, so that the bars are equally wide and familiar traffic looks flat.
    tenths = f'caveat_ood_p_value_bucket{{{MODEL}, le!~"0.01|0.05|.Inf"}}'
    p_values = panel(
        "bargauge",
        "OOD p-values",
        "Over the time range, in tenths. Flat on familiar traffic; drift piles up on the left.",
        "short",
        [
            {
                "expr": f"sum by (le) (increase({tenths}[$__range]))",
                "legendFormat": "{{le}}",
                "format": "heatmap",
            }
        ],
        options={
            "orientation": "vertical",
            "displayMode": "basic",
            "reduceOptions": {"calcs": ["lastNotNull"]},
        },
    )
    p_values["fieldConfig"]["defaults"]["color"] = {"mode": "fixed", "fixedColor": "blue"}
    return [
        graph(
            "Verdicts",
            "Inputs a second, by the options that each caller asked for.",
            "ops",
            {"{{verdict}}": rate("caveat_predictions_total", "verdict")},
            stacked=True,
        ),
        graph(
            "OOD share",
            "At the bundle's default rate. The alert fires when the share over 30 minutes passes the threshold.",
            "percentunit",
            {
                "now": f"{rate('caveat_ood_total', 'model')} / {rate('caveat_predictions_total', 'model')}",
                "30 minutes, {{version}}": f"caveat:ood_share:ratio30m{{{MODEL}}}",
                "the bundle's limit": f"max(caveat_ood_rate_limit{{{MODEL}}})",
                "alert threshold": f"max(caveat:ood_share:threshold30m{{{MODEL}}})",
            },
            dashed=["the bundle's limit", "alert threshold"],
        ),
        p_values,
        graph("Vacuity", "Lack of evidence, from 0 to 1.", "none", quantiles("caveat_vacuity", [50, 95])),
        graph(
            "Dissonance",
            "Conflict between labels, from 0 to 1. Only a classifier has it.",
            "none",
            quantiles("caveat_dissonance", [50, 95]),
        ),
    ]


def promises():
    def against_promise(title, description, promise):
        queries = {
            name: f'avg(caveat_promise_{name}{{{MODEL}, promise="{promise}"}})'
            for name in ("observed", "promised")
        }
        return graph(title, description, "percentunit", queries, dashed=["promised"])

    return [
        against_promise("Coverage", "Of the audited truths of the version in service.", "coverage"),
        against_promise(
            "False alarms", "Audited inputs that were flagged, and were not foreign.", "false_alarms"
        ),
        against_promise("Missed cases", "Audited cases that were accepted as another label.", "missed"),
        against_promise("Accepted error", "Of the audited answers that were accepted.", "accepted_error"),
    ]


def breaks():
    part, named = "promise, label, segment", "{{promise}} {{label}}{{segment}}"
    broken = f"max by ({part}) (caveat_promise_part_broken{{{MODEL}}})"
    observed = f"avg by ({part}) (caveat_promise_part_observed{{{MODEL}}})"
    return [
        graph(
            "Labels and segments",
            "What the audited truths show for each part.",
            "percentunit",
            {named: observed},
        ),
        graph(
            "Broken labels and segments",
            "1 while a part's truths contradict its promise.",
            "none",
            {named: broken},
        ),
        graph(
            "Broken, suspended or held",
            "1 while the truths contradict a promise. A late break shows here long before it moves the shares.",
            "none",
            {
                "{{promise}}": f"max by (promise) (caveat_promise_broken{{{MODEL}}})",
                "{{promise}} suspended": f"max by (promise) (caveat_promise_suspended{{{MODEL}}})",
                "held candidates": f"max(caveat_held_candidates{{{MODEL}}})",
            },
        ),
        graph(
            "The record",
            "Truths taken, and answers that the record had to drop.",
            "ops",
            {
                "truths": rate("caveat_feedback_total", "model"),
                "dropped": rate("caveat_record_dropped_total", "model"),
            },
        ),
    ]


def dashboard():
    rows = {
        "All models": (all_models(), [9, 5, 5, 5]),
        "Is $model fast?": (speed(), [4] * 6),
        "Does $model know its inputs?": (trust(), [4, 7, 5, 4, 4]),
        "Does $model keep its promises?": (promises(), [6] * 4),
        "Where does $model need attention?": (breaks(), [6] * 4),
    }
    panels, height = [], 7
    for at, (title, (row, widths)) in enumerate(rows.items()):
        top = at * (height + 1)
        panels.append({"type": "row", "title": title, "gridPos": {"x": 0, "y": top, "w": 24, "h": 1}})
        for column, (drawn, width) in enumerate(zip(row, widths, strict=True)):
            panels.append(
                drawn | {"gridPos": {"x": sum(widths[:column]), "y": top + 1, "w": width, "h": height}}
            )
    variables = [
        {"name": "datasource", "label": "Data source", "type": "datasource", "query": "prometheus"},
        {
            "name": "model",
            "label": "Model",
            "type": "query",
            "datasource": SOURCE,
            "query": "label_values(caveat_model_info, model)",
            "refresh": 2,  # Whenever the time range moves, since models come and go.
            "sort": 1,
        },
    ]
    alerts = {
        "name": "Alerts",
        "datasource": SOURCE,
        "enable": True,
        "iconColor": "red",
        "expr": 'ALERTS{alertname=~"Caveat.*", alertstate="firing"}',
        "titleFormat": "{{alertname}} {{model}}",
    }
    return {
        "uid": "caveat",
        "title": "Caveat",
        "schemaVersion": 39,
        "refresh": "15s",
        "time": {"from": "now-1h", "to": "now"},
        "graphTooltip": 1,
        "templating": {"list": variables},
        "annotations": {"list": [alerts]},
        "panels": [{"id": at, **drawn} for at, drawn in enumerate(panels, 1)],
    }


def operator_rules():
    _, rules = (HERE / "prometheus/alerts.yml").read_text().split("\n", 1)
    return (
        "# Written by deploy/generate.py from deploy/prometheus/alerts.yml.\n"
        "apiVersion: monitoring.coreos.com/v1\nkind: PrometheusRule\nmetadata:\n  name: caveat\nspec:\n"
    ) + textwrap.indent(rules, "  ")


def files():
    return {
        HERE / "grafana/dashboards/caveat.json": json.dumps(dashboard(), indent=2) + "\n",
        HERE / "kubernetes/monitoring/rules.yaml": operator_rules(),
    }


if __name__ == "__main__":
    for path, content in files().items():
        path.write_text(content)
