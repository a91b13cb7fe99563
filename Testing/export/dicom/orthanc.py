"""Follows docs/hospital.md with a real Orthanc as the PACS, and saves what that then holds.

Neither Orthanc nor storescp can be told which interface to listen on. So this file runs itself in a network namespace,
where loopback is the only one, and where the servers end when it does.
"""

import json
import os
import re
import subprocess
import sys
import sysconfig
import time
import urllib.error
import urllib.request
from pathlib import Path

SERVER = Path(__file__).resolve().parents[3] / "build/orthanc/usr/sbin/Orthanc"
PAGE = Path(__file__).resolve().parents[3] / "docs/hospital.md"
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child"]
HTTP_PORT, DICOM_PORT = 8042, 4242
PATIENCE_SECONDS = 120


def why_unavailable():
    if not SERVER.exists():
        return "Orthanc is absent: run Testing/unpack_orthanc.sh"
    trial = subprocess.run([*ISOLATED, "true"], capture_output=True, text=True)
    return f"Orthanc cannot be kept to loopback: {trial.stderr}" if trial.returncode else None


def round_trip(files, folder):
    """The archive's patients, studies and series. Each instance is in `folder`, as SOP Instance UID and `.dcm`.

    Beside it is what the archive shows of it: a `.pdf` of a document, and a `.png` of an overlay.
    """
    folder.mkdir()
    subprocess.run([*ISOLATED, sys.executable, __file__, folder, *files], check=True, timeout=3 * PATIENCE_SECONDS)
    return json.loads((folder / "index.json").read_text())


def get(path):
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxy.open(f"http://127.0.0.1:{HTTP_PORT}/{path}", timeout=PATIENCE_SECONDS) as response:
        return response.read()


def start(folder):
    working_links = subprocess.run(["ip", "link", "show", "up"], check=True, capture_output=True).stdout
    assert not working_links, "This is not a new network namespace."
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    settings = {
        "StorageDirectory": str(folder / "storage"),
        "HttpPort": HTTP_PORT,
        "DicomPort": DICOM_PORT,
        "RemoteAccessAllowed": False,
        "DicomModalities": {"covidscreen": ["COVIDSCREEN", "127.0.0.1", 11112]},
    }
    (folder / "orthanc.json").write_text(json.dumps(settings))
    server = subprocess.Popen([SERVER, folder / "orthanc.json"])
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return get("system")
        except urllib.error.URLError:
            if server.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def follow_the_page(folder, study_uid):
    _, script, receive, fetch = re.findall(r"(?s)```sh\n(.*?)```", PAGE.read_text())
    (folder / "answer.sh").write_text(script)
    own = {"PACS_HOST": "127.0.0.1", "PACS_PORT": str(DICOM_PORT), "PACS_TITLE": "ORTHANC", "QUIET_SECONDS": "2"}
    path = f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"
    shell = {"shell": True, "cwd": folder, "env": os.environ | own | {"STUDY_UID": study_uid, "PATH": path}}
    receiver = subprocess.Popen(receive, **shell, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    while subprocess.run(["echoscu", "127.0.0.1", "11112"], capture_output=True).returncode:
        assert receiver.poll() is None
    subprocess.run(fetch, **shell, check=True)
    for line in receiver.stdout:
        print(line, end="")
        assert not line.startswith(("Refused", "Traceback", "F: "))
        if line.startswith("Returned"):
            return


def main(folder, files):
    os.environ["TCP_NODELAY"] = "1"  # Without it, DCMTK waits 40 ms for each file.
    start(folder)
    subprocess.run(["storescu", "127.0.0.1", str(DICOM_PORT), *files], check=True)
    (study,) = json.loads(get("studies?expand"))
    follow_the_page(folder, study["MainDicomTags"]["StudyInstanceUID"])
    index = {level: json.loads(get(f"{level}?expand")) for level in ("patients", "studies", "series")}
    modalities = {series["ID"]: series["MainDicomTags"]["Modality"] for series in index["series"]}
    for instance in json.loads(get("instances?expand")):
        uid, modality = instance["MainDicomTags"]["SOPInstanceUID"], modalities[instance["ParentSeries"]]
        wanted = {"dcm": "file"} | {"DOC": {"pdf": "pdf"}, "OT": {"png": "preview"}}.get(modality, {})
        for extension, route in wanted.items():
            (folder / f"{uid}.{extension}").write_bytes(get(f"instances/{instance['ID']}/{route}"))
    (folder / "index.json").write_text(json.dumps(index))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
