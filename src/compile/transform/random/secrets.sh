# The functions that create and update generated Secrets. No value is printed, or passed in a program's arguments.
set -euf
for program in base64 head sha256sum tail tr; do
  command -v $program > /dev/null || { echo "The image has no $program."; exit 1; }
done

random() {
  drawn=`LC_ALL=C tr -dc "$1" < /dev/urandom 2> /dev/null | head -c "$2"`
  [ ${#drawn} = "$2" ] && printf %s "$drawn"
}
bytes() { head -c "$1" /dev/urandom | encode; }
uuid() { printf %s-%s-4%s-%s%s-%s `random a-f0-9 8` `random a-f0-9 4` `random a-f0-9 3` `random ab89 1` `random a-f0-9 3` `random a-f0-9 12`; }
encode() { base64 | tr -d '\n'; }
sha256() { sha256sum | head -c 64; }

# Namespace and name of the Secret that the next functions work on.
secret() { namespace=$1 name=$2 data= stored= former=; }

# Reads the Secret. `stored` is empty if it does not exist. `former` has the keys that were settings until now.
load() {
  former='{{with .metadata.annotations}}{{or (index . "aicr.dev/settings") ""}}{{end}}'
  stored='{{.metadata.resourceVersion}}{{range $key, $value := .data}} {{$key}}={{$value}}{{end}}'
  stored=`kubectl get secret "$name" -n "$namespace" --ignore-not-found -o go-template="$former:$stored"`
  former=${stored%%:*} stored=${stored#*:}
}

# Whether a key has a value that is not empty.
has() { case "$stored " in *" $1= "*) return 1 ;; *" $1="*) return 0 ;; esac; return 1; }

refuse() { echo "$1"; echo "No Secret was changed. Make the new change by hand, or delete that key to get a new value."; exit 1; }

# A key, and a missing key that is made from the same random value.
refuse_beside() { ! has "$1" || refuse "The key $2 cannot be computed from the key $1 of the Secret $name."; }

# A variable, a key, the text before and after a generated value, and its length. Sets the variable to the stored value.
recover() {
  has "$2" || return 0
  lost="Cannot find the generated value in the key $2 of the Secret $name."
  found=${stored#*" $2="}
  found=`printf %s "${found%% *}" | base64 -d; echo .`
  found=${found%.}
  if [ -n "$3" ]; then
    rest=${found#*"$3"}
    [ "$rest" != "$found" ] && [ "${rest#*"$3"}" = "$rest" ] || refuse "$lost"
    found=$rest
  fi
  if [ -n "$4" ]; then
    end=${4%"${4#?}"}
    start=`printf %s "$found" | head -c "$5"`
    # A value that someone has replaced may have another length. It then ends at a mark that no value has.
    case $end in
      [A-Za-z0-9+/=_-]) case $found in "$start$end"*) found=$start ;; *) refuse "$lost" ;; esac ;;
      *) case $found in *"$end"*) found=${found%%"$end"*} ;; *) refuse "$lost" ;; esac ;;
    esac
  fi
  eval "$1=\$found"
}

# A key, and its value in Base64. `setting` replaces a stored value, and `generated` never does.
add() { data="$data${data:+,}\"$1\":$2"; }
setting() { add "$1" "\"$2\""; }
generated() { has "$1" || setting "$1" "$2"; }
blank() { case " $former " in *" $1 "*) setting "$1" "" ;; *) generated "$1" "" ;; esac; }

# The Secret as JSON without its data, and with `metadata` last.
create() {
  result=`printf '%s},"data":{%s}}' "${1%??}" "$data" |
    kubectl create --raw "/api/v1/namespaces/$namespace/secrets?fieldManager=aicr" -f - 2>&1 > /dev/null` &&
    { echo "Created the Secret $name."; return; }
  case $result in
    *AlreadyExists*) echo "The Secret $name exists, and stays as it is." ;;
    *) echo "$result"; return 1 ;;
  esac
}

# The same JSON, and all keys of the Secret. This also deletes the settings that the chart no longer has.
update() {
  [ -n "$stored" ] || return 0
  for key in $former; do
    case " $2 " in *" $key "*) ;; *) add "$key" null ;; esac
  done
  printf '%s,"resourceVersion":"%s"},"data":{%s}}' "${1%??}" "${stored%% *}" "$data" |
    kubectl patch secret "$name" -n "$namespace" --type merge --field-manager aicr --patch-file /dev/stdin
}
