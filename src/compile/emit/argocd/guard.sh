# Ends when no resource needs the operator. A failed read counts as a resource.
list() {
  crd=`kubectl get crd "$1" --ignore-not-found -o name` || { echo "$1 unreadable"; return; }
  [ -n "$crd" ] || return 0
  line="$1 {{or .metadata.namespace \"\"}}/{{.metadata.name}}{{range .metadata.ownerReferences}} {{.kind}}{{end}}"
  kubectl get "$1" -A -o go-template="{{range .items}}{{if $2}}$line{{\"\\n\"}}{{end}}{{end}}" || echo "$1 unreadable"
}
holders() {
  { for kind in $KINDS; do list "$kind" true; done
    for kind in $KINDS_IF_FINALIZED; do list "$kind" .metadata.finalizers; done
  } | while read -r crd name owners; do
    case ",$OURS," in *",$crd $name,"*) continue ;; esac
    for owner in $owners; do case " $OWNERS " in *" $owner "*) continue 2 ;; esac; done
    echo "$crd $name"
  done
}
while :; do
  left=`holders` || exit 1
  [ -n "$left" ] || exit 0
  [ "$left" = "$said" ] || printf 'The operator stays until these are gone:\n%s\n' "$left"
  said=$left
  sleep 5
done
