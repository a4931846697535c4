#!/usr/bin/env bash
# Starts Label Studio on loopback, from an environment of its own, with nothing reported to anyone.
set -euo pipefail
venv=${LABEL_STUDIO_VENV:-.venv-label-studio}
data=${LABEL_STUDIO_DATA:-.label-studio}
port=${LABEL_STUDIO_PORT:-8080}

if [ ! -x "$venv/bin/label-studio" ]; then
  "${PYTHON:-python3}" -m venv "$venv"
  "$venv/bin/pip" install --quiet uv
  "$venv/bin/uv" pip install --quiet --python "$venv/bin/python" "label-studio>=1.23,<2"
fi
[ "${1:-}" = install ] && exit

mkdir -p -m 700 "$data"
[ -s "$data/token" ] || "$venv/bin/python" -c 'import secrets; print(secrets.token_hex(20))' >"$data/token"
token=$(<"$data/token")
echo "Sign in at http://127.0.0.1:$port as reviewer@localhost, with the password in $data/token."
echo "Nobody can sign up without the link under Organization > Add Members."
echo "For regrasp: export LABEL_STUDIO_URL=http://127.0.0.1:$port LABEL_STUDIO_API_KEY=\$(cat $data/token)"

export COLLECT_ANALYTICS=false LATEST_VERSION_CHECK=false SENTRY_DSN="" FRONTEND_SENTRY_DSN=""
# A review outranks every other label, so only those who are invited may sign up.
export LABEL_STUDIO_DISABLE_SIGNUP_WITHOUT_LINK=true
export LABEL_STUDIO_USERNAME=reviewer@localhost LABEL_STUDIO_PASSWORD=$token LABEL_STUDIO_USER_TOKEN=$token
exec "$venv/bin/label-studio" start --no-browser --enable-legacy-api-token \
  --internal-host 127.0.0.1 --port "$port" --data-dir "$data"
