package schema

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// field is a struct field as encoding/json sees it.
type field struct {
	reflect.StructField
	key     string
	options []string
	// rank decides between fields with one key: the shallower wins, and then the tagged.
	rank int
	// behindPointer is set for the fields of an embedded pointer, which may all be absent.
	behindPointer bool
}

func (f field) has(option string) bool { return slices.Contains(f.options, option) }

func (f field) omitted() bool { return f.has("omitempty") || f.has("omitzero") }

// fieldsOf lists the fields of t and of the structs that it embeds. Rivals of equal rank hide each other.
func fieldsOf(t reflect.Type) []field {
	all := gather([]reflect.Type{t}, false)
	var visible []field
	for index, candidate := range all {
		hides := func(rival field) bool { return rival.key == candidate.key && rival.rank <= candidate.rank }
		if !slices.ContainsFunc(all[:index], hides) && !slices.ContainsFunc(all[index+1:], hides) {
			visible = append(visible, candidate)
		}
	}
	return visible
}

// gather reads the last struct of path, which those before it embed.
func gather(path []reflect.Type, behindPointer bool) []field {
	var all []field
	t := path[len(path)-1]
	for index := range t.NumField() {
		declared := t.Field(index)
		tag := declared.Tag.Get("json")
		name, options, _ := strings.Cut(tag, ",")
		inner := declared.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		embeds := declared.Anonymous && inner.Kind() == reflect.Struct
		switch {
		case tag == "-" || !declared.IsExported() && !embeds:
		case embeds && name == "":
			if !slices.Contains(path, inner) {
				all = append(all, gather(append(path, inner), behindPointer || inner != declared.Type)...)
			}
		default:
			rank := 2 * len(path)
			if name == "" {
				rank++
			}
			all = append(all, field{declared, cmp.Or(name, declared.Name), strings.Split(options, ","), rank, behindPointer})
		}
	}
	return all
}
