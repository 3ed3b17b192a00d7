// Finds a GitHub repository's latest release.
package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"skillcell"
	_ "skillcell/wasihttp"
)

type Input struct {
	Repository string `json:"repository" description:"Such as golang/go" schema:"pattern=^[A-Za-z0-9-]+/[A-Za-z0-9_.-]+$"`
}

type Release struct {
	Tag       string    `json:"tag_name"`
	Page      string    `json:"html_url"`
	Published time.Time `json:"published_at"`
}

func latestRelease(in Input) (*Release, error) {
	response, err := http.Get("https://api.github.com/repos/" + in.Repository + "/releases/latest")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		release := new(Release)
		return release, json.NewDecoder(response.Body).Decode(release)
	case http.StatusNotFound:
		return nil, skillcell.Fail("BUSI_NO_RELEASE", "%s has no public release", in.Repository)
	}
	return nil, fmt.Errorf("GitHub answered %s", response.Status)
}

func main() { skillcell.Register(latestRelease) }
