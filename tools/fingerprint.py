"""Store the hashes by which --library knows a release, taken from an unedited copy of it.

    python tools/fingerprint.py 2024-11 FOLDER

Run it for every release after a change to how the hashes are made. Only names and hashes are stored.
"""

import argparse
import json
from pathlib import Path

from neuronet.format.codes import Type
from neuronet.library.fingerprints import STORED, fingerprint_of
from neuronet.library.outline import read_outline
from neuronet.release import RELEASES

# Release 2021 is known through article 11's copy, which added these two.
AFTER_2021 = {Type.defNeuronMHAttentionOCL, Type.defNeuronMLMHAttentionOCL}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("release", choices=RELEASES)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    outline = read_outline(args.folder)
    if outline.unread:
        parser.error(f"the copy is not whole: it lacks {', '.join(outline.unread)}")
    fingerprint = fingerprint_of(outline)
    loads = fingerprint.loads - AFTER_2021 if args.release == "2021" else fingerprint.loads
    stored = json.loads(STORED.read_text(encoding="utf-8")) if STORED.exists() else {}
    stored[args.release] = {"loads": sorted(loads), "hashes": fingerprint.hashes}
    lines = [f"{json.dumps(name)}: {json.dumps(entry, sort_keys=True)}" for name, entry in sorted(stored.items())]
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
