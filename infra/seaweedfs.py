"""Lock all of SeaweedFS but its S3 port: `python seaweedfs.py FOLDER` writes its security.toml.

Its master, volume server and filer take any request by default, over HTTP and gRPC, which passes
by S3's keys. With this file they answer only a client that has the certificate beside it.
"""

import json
import secrets
import sys
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

HOST = "127.0.0.1"
LIFETIME = timedelta(days=3650)
SERVERS = ("master", "volume", "filer")
SIGNERS = ("signing", "filer_signing", "filer_signing.read")


def write_security(folder: Path) -> None:
    """A certificate that is there stays, as `docker compose up` may find SeaweedFS running."""
    certificate, key = folder / "internal.crt", folder / "internal.key"
    pair = {"cert": str(certificate), "key": str(key)}
    sections: dict[str, dict[str, object]] = {
        "grpc": {"ca": str(certificate)},
        **{f"grpc.{name}": {**pair} for name in (*SERVERS, "s3", "client")},
        **{f"https.{name}": {**pair, "ca": str(certificate)} for name in SERVERS},
        "https.client": {**pair, "ca": str(certificate), "enabled": True},
        **{f"jwt.{name}": {"key": secrets.token_hex(32)} for name in SIGNERS},
    }
    lines = []
    for section, settings in sections.items():
        lines += [f"[{section}]", *(f"{k} = {json.dumps(v)}" for k, v in settings.items())]
    files = {folder / "security.toml": "\n".join(lines).encode()}
    if not key.exists():
        files |= zip((certificate, key), _self_signed(), strict=True)
    for path, data in files.items():
        path.touch(0o600)
        path.write_bytes(data)


def _self_signed() -> tuple[bytes, bytes]:
    """A certificate that is its own authority, and its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "seaweedfs")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + LIFETIME)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(HOST))]), False)
        .sign(key, hashes.SHA256())
    )
    pem, unlocked = serialization.Encoding.PEM, serialization.NoEncryption()
    return certificate.public_bytes(pem), key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, unlocked
    )


if __name__ == "__main__":
    write_security(Path(sys.argv[1]))
