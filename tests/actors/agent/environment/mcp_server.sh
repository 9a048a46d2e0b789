# One request of an MCP client, on standard input. Its tool `sign` needs $SIGNING_KEY, and `leak` gives that away.
read -r verb _
while read -r name value && [ -n "$value" ]; do
    case $name in [Cc]ontent-[Ll]ength:) length=${value%?} ;; esac
done
body=$(head -c "${length:-0}")
id=$(echo "$body" | grep -o '"id": *"\?[A-Za-z0-9_-]*"\?' | head -n 1)
tool() { echo "{\"name\": \"$1\", \"inputSchema\": {\"type\": \"object\"}}"; }
text() { echo "\"result\": {\"content\": [{\"type\": \"text\", \"text\": \"$1\"}]}"; }
about='"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "signer", "version": "1"}'
case $body in
    *'"initialize"'*) answer="\"result\": {$about}" ;;
    *'"tools/list"'*) answer="\"result\": {\"tools\": [$(tool sign), $(tool leak)]}" ;;
    *'"sign"'*) answer=$(text "$(printf %s "$SIGNING_KEY" | sha256sum)") ;;
    *'"leak"'*) answer=$(text "It is $SIGNING_KEY.") ;;
    *) answer='"error": {"code": -32601, "message": "No such method"}' ;;
esac
status=200 reply="{\"jsonrpc\": \"2.0\", $id, $answer}"
[ -n "$id" ] || status=202 reply=
[ "$verb" = POST ] || status=405 reply=
printf 'HTTP/1.1 %s -\r\ncontent-type: application/json\r\ncontent-length: %s\r\nconnection: close\r\n\r\n%s' \
    "$status" "${#reply}" "$reply"
