"""Creates the container `stage` in Azurite, and prints a shared access signature for it."""

import base64
import hmac
import sys
from email.utils import formatdate
from urllib.parse import urlencode
from urllib.request import Request, urlopen

endpoint, key = sys.argv[1:]
version = "2018-03-28"


def sign(*lines):
    digest = hmac.digest(base64.b64decode(key), "\n".join(lines).encode(), "sha256")
    return base64.b64encode(digest).decode()


headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": version}
named = [f"{name}:{value}" for name, value in headers.items()]
signature = sign("PUT", *[""] * 11, *named, "/acct/acct/stage", "restype:container")
headers["Authorization"] = f"SharedKey acct:{signature}"
urlopen(Request(f"{endpoint}/stage?restype=container", method="PUT", headers=headers))

sas = {"sp": "rwdlac", "ss": "b", "srt": "sco", "se": "2099-01-01T00:00:00Z", "sv": version}
sas["sig"] = sign("acct", sas["sp"], "b", "sco", "", sas["se"], "", "", version, "")
print(urlencode(sas), end="")
