{{/* The helpers that rewrite.rs adds to its copy of a chart. */}}

{{/* Stores the sorted keys of each of .maps, and prints the key under which they are stored. */}}
{{- define "aicr.keys" -}}
  {{- $list := list -}}
  {{- range .maps }}{{ if . }}{{ $list = concat $list (keys . | sortAlpha) }}{{ end }}{{ end -}}
  {{- $_ := set . "list" (toStrings $list) -}}
  list
{{- end -}}

{{/* Stores the values of .map in the order of their keys, and prints the key under which they are stored. */}}
{{- define "aicr.values" -}}
  {{- $list := list -}}
  {{- range .map }}{{ $list = append $list . }}{{ end -}}
  {{- $_ := set . "list" $list -}}
  list
{{- end -}}

{{/*
Go's YAML library orders some keys in a cycle: a100 < a10g < a30 < a100. It prints such a map in a random order.
This helper sorts the keys bytewise in that case, and otherwise prints exactly what toYaml prints.
*/}}
{{- define "aicr.toYaml" -}}
  {{- $yaml := toYaml . -}}
  {{- if include "aicr.mayHaveCycle" $yaml -}}
    {{- if include "aicr.hasCycle" . }}{{ $yaml = include "aicr.sortedYaml" . }}{{ end -}}
  {{- end -}}
  {{- $yaml -}}
{{- end -}}

{{/* Takes the YAML that .AsConfig or .AsSecrets has printed. */}}
{{- define "aicr.fileMap" -}}
  {{- $yaml := . -}}
  {{- if include "aicr.mayHaveCycle" . -}}
    {{- if include "aicr.hasCycle" (fromYaml .) }}{{ $yaml = include "aicr.sortedYaml" (fromYaml .) }}{{ end -}}
  {{- end -}}
  {{- $yaml -}}
{{- end -}}

{{/* A cycle needs a key in which a letter follows a digit, and a key in which a digit does. */}}
{{- define "aicr.mayHaveCycle" -}}
  {{- if regexMatch `[0-9][0-9].*:` . }}{{ if regexMatch `[0-9][A-Za-z[:^ascii:]].*:` . }}yes{{ end }}{{ end -}}
{{- end -}}

{{- define "aicr.hasCycle" -}}
  {{- $isMap := kindIs "map" . -}}
  {{- if and (or $isMap (kindIs "slice" .)) (include "aicr.mayHaveCycle" (toYaml .)) -}}
    {{/* Only keys that are equal up to their first digit can be in one cycle. */}}
    {{- $groups := dict -}}
    {{- range $key, $value := . -}}
      {{- include "aicr.hasCycle" $value -}}
      {{- if $isMap -}}
        {{- $prefix := regexFind `^[^0-9]*` (toString $key) -}}
        {{- $_ := set $groups $prefix (set (get $groups $prefix | default dict) (toString $key) 0) -}}
      {{- end -}}
    {{- end -}}
    {{- range $groups }}{{ include "aicr.keysHaveCycle" . }}{{ end -}}
  {{- end -}}
{{- end -}}

{{/* The keys have one order if no two of them follow the same number of other keys. */}}
{{- define "aicr.keysHaveCycle" -}}
  {{- $keys := . -}}
  {{- if ne (toYaml $keys) (toYaml $keys) -}}
    yes
  {{- else if include "aicr.haveOddPair" (keys $keys) -}}
    {{- $ranks := dict -}}
    {{- range $key, $_ := $keys -}}
      {{- $rank := 0 -}}
      {{- range $other, $_ := $keys -}}
        {{- if hasSuffix "1" (toYaml (dict $other 0 $key 1)) }}{{ $rank = add1 $rank }}{{ end -}}
      {{- end -}}
      {{- $_ := set $ranks (toString $rank) true -}}
    {{- end -}}
    {{- if lt (len $ranks) (len $keys) }}yes{{ end -}}
  {{- end -}}
{{- end -}}

{{/* Each cycle has two keys that are equal up to a digit, after which one has a letter and the other a digit. */}}
{{- define "aicr.haveOddPair" -}}
  {{- $lines := print "\n" (join "\n" .) -}}
  {{- range $key := . -}}
    {{- $prefix := "" -}}
    {{- range regexFindAll `[^0-9]*[0-9]+` $key -1 -}}
      {{- $prefix = print $prefix . -}}
      {{- if regexMatch `^[A-Za-z[:^ascii:]]` (trimPrefix $prefix $key) -}}
        {{- range until 10 }}{{ if contains (print "\n" $prefix .) $lines }}yes{{ end }}{{ end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- define "aicr.sortedYaml" -}}
  {{- $isMap := kindIs "map" . -}}
  {{- $entries := list -}}
  {{- range $key, $value := . -}}
    {{- $entry := toYaml (ternary (dict (toString $key) $value) (list $value) $isMap) -}}
    {{- if include "aicr.hasCycle" $value -}}
      {{- $inner := include "aicr.sortedYaml" $value -}}
      {{- if $isMap -}}
        {{- $name := toYaml (dict (toString $key) 0) | trimSuffix " 0" -}}
        {{- $entry = print $name (nindent (ternary 2 0 (kindIs "map" $value)) $inner) -}}
      {{- else -}}
        {{- $entry = print "- " (indent 2 $inner | trimPrefix "  ") -}}
      {{- end -}}
    {{- end -}}
    {{- $entries = append $entries $entry -}}
  {{- end -}}
  {{- join "\n" $entries -}}
{{- end -}}

{{- define "aicr.longer" }}{{ if . }}1{{ . }}{{ end }}{{ end -}}

{{/* After 31 years and a few weeks, every field of the time differs, from the year to the second and the weekday. */}}
{{- define "aicr.clockShift" }}272629h13m7s{{ end -}}

{{/* Takes a format, a time and possibly a zone. Sprig formats the current time if it is given anything but a time. */}}
{{- define "aicr.date" -}}
  {{- $time := index . 1 -}}
  {{- if not (has (typeOf $time) (list "time.Time" "*time.Time" "int" "int32" "int64")) -}}
    {{- $time = dateModify (include "aicr.clockShift" 0) now -}}
  {{- end -}}
  {{- dateInZone (first .) $time (index (append . "Local") 2) -}}
{{- end -}}

{{/* Given a time, Sprig rounds the duration between that time and now. */}}
{{- define "aicr.durationRound" }}{{ if typeIs "time.Time" . }}1{{ end }}{{ durationRound . }}{{ end -}}

{{/* Takes a random function's name and length. `Random::sample` in formula.rs returns the same strings. */}}
{{- define "aicr.sample" -}}
  {{- $length := max 0 (last .) | int -}}
  {{- $pattern := get (dict "randAlpha" "aB" "randNumeric" "9" "randBytes" "\xfb\xff\xbf") (first .) | default "aB3" -}}
  {{- $sample := repeat $length $pattern | trunc $length -}}
  {{- if eq (first .) "randBytes" }}{{ b64enc $sample }}{{ else }}{{ $sample }}{{ end -}}
{{- end -}}

{{/* Prints a list as one word that survives quoting, and that formula.rs can find and decode. */}}
{{- define "aicr.token" }}AICR0TRACE0{{ toJson . | printf "%x" }}Z{{ end -}}

{{/* Takes a random function's name and length. The added ID tells one call from another. */}}
{{- define "aicr.draw" }}{{ include "aicr.token" (list (first .) (last . | int) (randAlphaNum 16)) }}{{ end -}}

{{/* Takes a function's name and arguments. A call on a string that has a token is recorded, and not run. */}}
{{- define "aicr.trace" -}}
  {{- $function := first . -}}
  {{- $string := last . | toString -}}
  {{- $isTraced := contains "AICR0TRACE0" $string -}}
  {{- /* Charts also run `replace` over whole manifests. */ -}}
  {{- if eq $function "replace" }}{{ $isTraced = regexMatch "^AICR0TRACE0[0-9a-f]+Z$" $string }}{{ end -}}
  {{- if $isTraced }}{{ include "aicr.token" . -}}
  {{- else if eq $function "replace" }}{{ replace (index . 1) (index . 2) $string -}}
  {{- else if eq $function "substr" }}{{ substr (index . 1 | int) (index . 2 | int) $string -}}
  {{- else if eq $function "b64enc" }}{{ b64enc $string -}}
  {{- else if eq $function "b64dec" }}{{ b64dec $string -}}
  {{- else if eq $function "sha256sum" }}{{ sha256sum $string -}}
  {{- else if eq $function "lower" }}{{ lower $string -}}
  {{- else if eq $function "upper" }}{{ upper $string -}}
  {{- else }}{{ trunc (index . 1 | int) $string }}{{ end -}}
{{- end -}}
