import json
import re
from pathlib import Path

from softsensor.service.web.metrics import HELP
from tests.web.viewing import promtool

ROOT = Path(__file__).parents[2]
RULES = ROOT / "deploy" / "alerts.yml"
SENSOR, OUTPUT = '{sensor="a"}', '{sensor="a",output="b"}'
RISING = "0+1x400"
# Alert: the series that raises it, its values a minute while all is well, and while it is not.
CAUSES = {
    "Down": ('up{job="softsensor"}', "1x400", "0x400"),
    "LoopStuck": ("softsensor_loop_stuck", "0x400", "1x400"),
    "StoreFailing": ("softsensor_store_failing", "0x400", "1x400"),
    "DiskLow": ("softsensor_store_free_bytes", "5000000000x400", "1000x400"),
    "Restarting": ("softsensor_start_time_seconds", "1x170 2x200", RISING),
    "MessagesRefused": ('softsensor_refusals_total{what="frames"}', "0x170 1x200", RISING),
    "FramesLost": ("softsensor_frames_missed_total", "0x170 1x200", RISING),
    "BridgeProblem": ("softsensor_bridge_problems", "0x400", "1x400"),
    "FramesStopped": (f"softsensor_frames_stopped{SENSOR}", "0x400", "1x400"),
    "PredictionFailing": (f"softsensor_sensor_failing{SENSOR}", "0x400", "1x400"),
    "OutputBad": (f"softsensor_output_quality{OUTPUT}", "0x175 2x200", "2x400"),
    "OutputUncertain": (f"softsensor_output_quality{OUTPUT}", "0x100 1x200", "1x400"),
    "TagFaulty": ('softsensor_tag_fault{sensor="a",tag="c",fault="frozen"}', "_x170 1x50", "1x400"),
    "RetrainFailing": (f"softsensor_retrain_failing{SENSOR}", "0x400", "1x400"),
    "Drift": (f"softsensor_output_drifting{OUTPUT}", "0x400", "1x400"),
    "ApprovalWaiting": (f"softsensor_output_awaiting_approval{OUTPUT}", "0x400", "1x400"),
    "LabsStopped": (f"softsensor_output_lab_age_seconds{OUTPUT}", "90000x400", "300000x400"),
    "LabsRejected": (
        'softsensor_lab_receipts_total{sensor="a",state="rejected"}',
        "0x170 1x200",
        RISING,
    ),
}


def case(series, firing):
    """After three hours of these series, this alert alone fires, or none does."""
    labels = f'{{alertname="Softsensor{firing}"}}'
    check = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "3h",
        "exp_samples": [{"labels": labels, "value": 1}] if firing else [],
    }
    given = [{"series": name, "values": values} for name, values in series]
    return {"interval": "1m", "input_series": given, "promql_expr_test": [check]}


def run(tmp_path, cases):
    file = tmp_path / "cases.yml"
    plan = {"rule_files": [str(RULES)], "evaluation_interval": "5m", "tests": cases}
    file.write_text(json.dumps(plan))
    promtool("test", "rules", file)


def test_the_rules_are_valid():
    promtool("check", "rules", "--lint-fatal", RULES)


def test_each_alert_fires_for_its_cause_alone(tmp_path):
    cases = [case([(series, well)], None) for series, well, _ in CAUSES.values()]
    run(
        tmp_path, cases + [case([(series, ill)], name) for name, (series, _, ill) in CAUSES.items()]
    )


def test_an_outage_raises_one_alert_and_a_stopped_unit_none(tmp_path):
    effects = [CAUSES[name][::2] for name in ("OutputBad", "TagFaulty", "LabsStopped")]
    outage, stop = CAUSES["FramesStopped"][::2], (f"softsensor_unit_stopped{SENSOR}", "1x400")
    run(tmp_path, [case([*effects, outage], "FramesStopped"), case([*effects, stop], None)])


def test_each_alert_is_tested_has_a_runbook_and_uses_real_metrics():
    text = RULES.read_text()
    assert re.findall(r"alert: Softsensor(\w+)", text) == list(CAUSES)
    anchors = re.findall(r"runbook: docs/runbook.md#softsensor(\w+)", text)
    assert anchors == [name.lower() for name in CAUSES]
    assert set(re.findall(r"softsensor_(\w+)", text)) <= set(HELP)


def test_the_docs_list_every_metric():
    docs = (ROOT / "docs" / "dashboard.md").read_text(encoding="utf-8")
    assert re.findall(r"^\| `softsensor_(\w+)`", docs, re.MULTILINE) == list(HELP)
