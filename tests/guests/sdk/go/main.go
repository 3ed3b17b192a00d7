// The Go guest of the suite that every SDK passes.
package main

import (
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"time"

	"skillcell"
	_ "skillcell/wasihttp"
)

const mebibyte = 1 << 20

type request struct {
	Op, Skill, Path, Text, URL, Method, Body string
	Value, Input                             any
}

type object = map[string]any

func serve(in request) (object, error) {
	switch in.Op {
	case "echo":
		return object{"value": in.Value}, nil
	case "raise":
		panic("boom")
	case "refuse":
		return nil, &skillcell.Failure{Code: "BUSI_REFUSED", Message: "no", Details: object{"why": "test"}}
	case "log":
		slog.Info("noted")
		fmt.Println("printed")
		skillcell.Progress(1, 2, "half")
		return object{}, nil
	case "call":
		output, err := skillcell.Call[any](in.Skill, in.Input)
		return object{"output": output}, err
	case "write":
		return object{}, os.WriteFile(in.Path, []byte(in.Text), 0o644)
	case "read":
		text, err := os.ReadFile(in.Path)
		return object{"text": string(text)}, err
	case "fetch":
		return fetch(in)
	case "random":
		return object{"value": rand.Float64()}, nil
	case "spin":
		for {
		}
	case "hog":
		for held := []string{}; ; {
			held = append(held, strings.Repeat("x", mebibyte))
		}
	case "sleep":
		time.Sleep(time.Hour)
		return object{}, nil
	case "fill":
		return nil, fill()
	case "flood":
		return object{"value": strings.Repeat("x", 17*mebibyte)}, nil
	}
	return nil, fmt.Errorf("unknown op %q", in.Op)
}

func fetch(in request) (object, error) {
	outgoing, err := http.NewRequest(in.Method, in.URL, strings.NewReader(in.Body))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(outgoing)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return object{"status": response.StatusCode, "body": string(body)}, err
}

func fill() error {
	file, err := os.Create("/tmp/fill")
	for block := make([]byte, mebibyte); err == nil; {
		_, err = file.Write(block)
	}
	return err
}

func main() { skillcell.Register(serve) }
