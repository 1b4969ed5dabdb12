import json

from tests.support.processes import ROOT

TRAFFIC = ROOT.parent / "shared" / "data" / "traffic"
RECORDINGS = json.loads((TRAFFIC / "index.json").read_text()) if TRAFFIC.exists() else []
