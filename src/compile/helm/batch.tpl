{{- /*
Renders every template of the chart for each variant of its values, and prints the files that differ from the first
variant's. It runs before the other templates, in Helm's own contexts, and leaves those as it found them.
*/ -}}
{{- $input := fromJson (b64dec "INPUT") -}}
{{- $root := . -}}

{{- /* Find the context of each enabled chart. A parent comes before its subcharts. */ -}}
{{- $contexts := dict -}}
{{- $charts := list -}}
{{- range $chart := $input.charts -}}
  {{- $context := $root -}}
  {{- if $chart.parent -}}
    {{- $context = dict -}}
    {{- with get $contexts $chart.parent }}{{ $context = get .Subcharts $chart.name }}{{ end -}}
  {{- end -}}
  {{- if $context -}}
    {{- $_ := set $contexts $chart.path $context -}}
    {{- $saved := dict -}}
    {{- range $key, $value := $context }}{{ $_ := set $saved $key $value }}{{ end -}}
    {{- range $name, $_ := $context.Subcharts -}}
      {{- if not (has $name $chart.subcharts) }}{{ fail "unknown subchart" }}{{ end -}}
    {{- end -}}
    {{- $charts = append $charts (dict "chart" $chart "context" $context "saved" $saved) -}}
  {{- end -}}
{{- end -}}

{{- $values := .Values -}}
{{- $release := .Release -}}
{{- $first := dict -}}
{{- $results := list -}}
{{- range $index, $changes := $input.variants -}}
  {{- /* Templates may change their values and their context, so each variant gets copies. */ -}}
  {{- $ownValues := deepCopy $values -}}
  {{- $ownRelease := deepCopy $release -}}
  {{- range $change := $changes -}}
    {{- $parent := $ownValues -}}
    {{- range initial (first $change) }}{{ $parent = get $parent . }}{{ end -}}
    {{- $_ := set $parent (last (first $change)) (last $change) -}}
  {{- end -}}
  {{- range $charts -}}
    {{- $_ := set .context "Release" $ownRelease -}}
    {{- if .chart.parent -}}
      {{- $_ := set .context "Values" ((get $contexts .chart.parent).Values.Table .chart.name) -}}
    {{- else -}}
      {{- $_ := set .context "Values" $ownValues -}}
    {{- end -}}
  {{- end -}}

  {{- $files := dict -}}
  {{- range $file := $input.files -}}
    {{- with $context := get $contexts $file.chart -}}
      {{- $_ := set $context "Template" (dict "Name" $file.name "BasePath" (print $file.chart "/templates")) -}}
      {{- $text := include $file.name $context -}}
      {{- if eq $index 0 -}}
        {{- $_ := set $first $file.name $text -}}
      {{- else if ne $text (get $first $file.name) -}}
        {{- $_ := set $files $file.name (list (b64enc (get $first $file.name)) (b64enc $text)) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- $results = append $results $files -}}

  {{- range $each := $charts -}}
    {{- /* Helm shares nested globals between charts, and a copy does not. */ -}}
    {{- if and (rest $charts) (not (deepEqual $each.context.Values.global $each.saved.Values.global)) -}}
      {{- fail "a template changes a global value" -}}
    {{- end -}}
    {{- range keys $each.context }}{{ $_ := unset $each.context . }}{{ end -}}
    {{- range $key, $value := $each.saved }}{{ $_ := set $each.context $key $value }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- /* Helm prints this kind first. It trims the last document, which must therefore stay the last. */ -}}
kind: PriorityClass
results: {{ toJson $results | b64enc -}}
