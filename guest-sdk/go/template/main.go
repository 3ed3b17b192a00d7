package main

import "skillcell"

type Input struct {
	Name string `json:"name" description:"Who to greet"`
}

type Output struct {
	Greeting string `json:"greeting"`
}

func greet(in Input) (Output, error) {
	return Output{Greeting: "Hello, " + in.Name + "!"}, nil
}

func main() { skillcell.Register(greet) }
