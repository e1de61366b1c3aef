# Ends when no resource needs the operator. A failed read counts as a resource.
holders() {
  crd=`kubectl get crd "$1" --ignore-not-found -o name` || { echo "$1 could not be read"; return; }
  [ -n "$crd" ] || return 0
  [ -z "$SKIP_OWNED" ] && wanted="$2" || wanted="and ($2) (not .metadata.ownerReferences)"
  line="$1 {{or .metadata.namespace \"\"}}/{{.metadata.name}}{{\"\\n\"}}"
  kubectl get "$1" -A -o go-template="{{range .items}}{{if $wanted}}$line{{end}}{{end}}" || echo "$1 could not be read"
}
survey() {
  for kind in $KINDS; do holders "$kind" true; done
  for kind in $KINDS_IF_FINALIZED; do holders "$kind" .metadata.finalizers; done
}
nl='
'
while :; do
  found=`survey` || exit 1
  left=`echo "$found" | while read -r one; do case "$nl$OURS$nl$nl" in *"$nl$one$nl"*) ;; *) echo "$one" ;; esac; done` || exit 1
  [ -n "$left" ] || exit 0
  [ "$left" = "$said" ] || echo "The operator stays until these are gone:$nl$left"
  said=$left
  sleep 5
done
