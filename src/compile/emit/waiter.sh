# Ends once the conditions in its arguments all hold. It only reads, and a failed read counts as "not yet".
set -f
get() { kubectl get "$1" "$3" -n "$2" --ignore-not-found -o go-template="$4"; }
DIGEST='{{with .metadata.annotations}}{{or (index . "aicr.dev/digest") "-"}}{{else}}-{{end}}'
TRUE='{{range .status.conditions}}{{if eq .status "True"}} condition={{urlquery .type}}{{end}}{{end}}'
ROLLOUT='{{.kind}} {{.metadata.generation}} {{or .status.observedGeneration 0}} {{.spec.replicas}} {{or .status.replicas 0}} {{or .status.updatedReplicas 0}} {{or .status.availableReplicas 0}} {{with .spec.updateStrategy}}{{.type}} {{with .rollingUpdate}}{{or .partition 0}}{{end}}{{end}}'
OWNER='{{with .metadata.annotations}}{{with index . "argocd.argoproj.io/tracking-id"}}{{.}}{{end}}{{end}}:{{with .metadata.labels}}{{with index . "app.kubernetes.io/instance"}}{{.}}{{end}}{{end}}'

# Kind, generation, observed generation; wanted, present, updated and available pods; strategy, partition.
rolled_out() {
  [ "$2" = "$3" ] || return 1
  case $1 in
    Deployment) [ "$5" = "$6" ] && { [ "$7" -gt 0 ] || [ "$4" = 0 ]; } ;;
    *) [ "$7" -ge "$4" ] && { [ "$8" = OnDelete ] || [ "`expr "$6" + "${9:-0}"`" -ge "$4" ]; } ;;
  esac
}
# Resource, namespace, name, digest.
workload() {
  digest=$4; set -- `get "$1" "$2" "$3" "$DIGEST $ROLLOUT"`
  [ "$1" = "$digest" ] && shift && rolled_out "$@"
}
# Resource, namespace, name, digest or -, and then condition=TYPE or FIELD=VALUE, of which one must hold.
state() {
  shown="$DIGEST {{.metadata.generation}} {{or .status.observedGeneration .metadata.generation}}$TRUE"
  resource=$1 namespace=$2 name=$3 digest=$4; shift 4
  for rule; do shown="$shown {{with .status.${rule%%=*}}}${rule%%=*}={{urlquery .}}{{end}}"; done
  rules=$*; set -- `get "$resource" "$namespace" "$name" "$shown"`
  [ -n "$1" ] && { [ "$digest" = - ] || [ "$1" = "$digest" ]; } || return 1
  case $resource in jobs.batch | pods | customresourcedefinitions.*) ;; *) [ "$2" = "$3" ] || return 1 ;; esac
  for rule in $rules; do case " $* " in *" $rule "*) return 0 ;; esac; done
  return 1
}
# Namespace, marker, digest.
applied() { [ "`get podtemplates "$1" "$2" "$DIGEST"`" = "$3" ]; }
removed() { found=`get podtemplates "$1" "$2" here` && [ -z "$found" ]; }
# Namespace, marker: the workloads there that the marker's Application has too.
chart() {
  ours=`get podtemplates "$1" "$2" "$OWNER"` || return 1
  all=`kubectl get deployments.apps,statefulsets.apps -n "$1" -o go-template="{{range .items}}$OWNER $ROLLOUT{{println}}{{end}}"` || return 1
  echo "$all" | while read -r owner status; do
    case $ours in
      "" | :) ;;
      :*) [ "${owner##*:}" = "${ours##*:}" ] || continue ;;
      *) [ "${owner%%:*}" = "${ours%%:*}" ] || continue ;;
    esac
    [ -z "$status" ] || rolled_out $status || exit 1
  done
}
readable() { kubectl auth can-i list "$1" -A -q; }
# CRD, and what makes a resource count. While the first one found is there, nothing is listed again.
unused() {
  counts=true; [ "$2" = all ] || counts=.metadata.finalizers
  if [ -n "$holder" ]; then
    found=`get "$1" "${holder%/*}" "${holder#*/}" "{{if $counts}}here{{end}}"` && [ -n "$found" ] && return 1
  fi
  holder=
  found=`kubectl get crd "$1" --ignore-not-found -o name` || return 1
  [ -n "$found" ] || return 0
  line='{{or .metadata.namespace ""}}/{{.metadata.name}}{{range .metadata.ownerReferences}} {{.kind}}{{end}}'
  all=`kubectl get "$1" -A --chunk-size=100 -o go-template="{{range .items}}{{if $counts}}$line{{println}}{{end}}{{end}}"` || return 1
  left=`echo "$all" | while read -r name owners; do
    case ",$OURS," in *",$1 $name,"*) continue ;; esac
    for owner in $owners; do case " $OWNERS " in *" $owner "*) continue 2 ;; esac; done
    [ -z "$name" ] || echo "$1 $name"
  done`
  [ -n "$left" ] || return 0
  printf 'The operator stays until these are gone:\n%s\n' "$left"
  set -- $left; holder=$2
  return 1
}

# After any wait, all are checked again.
while [ "$waited" != no ]; do
  waited=no
  for condition; do
    $condition && continue
    echo "Waiting: $condition"; waited=yes
    until sleep 2; $condition; do :; done
  done
done
