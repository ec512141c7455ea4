"""The same cases through `fleet submit` and through clinicbench's own `run_session`.

The toy checkout is always tried. Set CLINICBENCH_CHECKOUT to a clone to try the real one too.
"""

import hashlib
import json
import os
import re
import subprocess
import sys

import pytest

from tests.support.checkouts import make_checkout

REAL = os.environ.get("CLINICBENCH_CHECKOUT")
REAL = REAL and os.path.realpath(REAL)
VARIANTS = [("F", "zero"), ("E", "zero"), ("E", "fewshot-cb1")]
RUNS = [("toy", *VARIANTS[-1], 96)] + [("real", *variant, 576) for variant in VARIANTS if REAL]

# Run in the checkout, by a Python that has imported nothing of fleet's.
OWN_RUNNER = """
import json, sys
from concurrent.futures import ThreadPoolExecutor
from clinicbench import fewshot_model, hearing, records, scorer, session, truth
from clinicbench.adapters import dcitl_f, dcitl_port

url, arm, prompt = sys.argv[1:]
agent = getattr(dcitl_f, "Dcitl" + arm)
reader = dcitl_port.Model if prompt == "zero" else fewshot_model.model_class(prompt)
grid = {
    "{}|payment|c={clarity},p={probes},r={pressure}".format(patient["id"], **setting):
        (patient, records.single_dimension_dials("payment", setting))
    for patient in truth.generate_set() for setting in records.all_settings()
}

def run(case):
    make = lambda api, log: agent(api, reader("openai/test-model", url, 1))
    played = session.run_session(*grid[case], make, f"{case}|{agent.name}", hearing.DriverHearing())
    return case, {"session": played, "score": scorer.score(played)}

json.dump(dict(ThreadPoolExecutor(8).map(run, json.load(sys.stdin))), sys.stdout)
"""


def fickle(body):
    """An option that any change to the messages or the seed would be likely to change."""
    digest = hashlib.sha256(json.dumps([body["messages"], body.get("seed")]).encode()).digest()
    options = re.findall(r"^- (\w+):", body["messages"][-1]["content"], re.MULTILINE)
    return json.dumps({"answer": [*options, "no option"][digest[0] % (len(options) + 1)]})


@pytest.mark.slow
@pytest.mark.parametrize(("which", "arm", "prompt", "size"), RUNS)
def test_transcripts_and_scores_are_the_same(lab, which, arm, prompt, size):
    checkout = REAL if which == "real" else str(make_checkout(lab.folder / "toy"))
    server = lab.serve(cap=8, latency=0, answer=fickle)
    params = {"checkout": checkout, "dimension": "payment", "arm": arm, "prompt": prompt}
    table = lab.table("submit", lab.cell(bench="clinicbench", **params), "--limit", size)
    assert table["scored"] == size
    records = {row["case_id"]: row for row in lab.sql("FROM conversations")}
    said = lab.sql("SELECT case_id, speaker, text FROM turns ORDER BY case_id, position")

    own = subprocess.run(
        [sys.executable, "-B", "-c", OWN_RUNNER, server.url, arm, prompt],
        input=json.dumps(sorted(records)),
        cwd=checkout,
        env=os.environ | {"no_proxy": "127.0.0.1"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    theirs = json.loads(own.stdout)
    assert said == [
        {"case_id": case, "speaker": line["speaker"], "text": line["text"]}
        for case, played in theirs.items()
        for line in played["session"]["transcript"]
    ]
    for case, played in theirs.items():
        assert {key: records[case]["record"][key] for key in played} == played
        assert records[case]["outcome"] == played["score"]["tier1"]["outcome"]
    assert len({row["outcome"] for row in records.values()}) > 2
