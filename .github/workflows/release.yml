# Publishes the packages when a tag vVERSION is pushed. The environment `release` holds the secrets
# named below, and the variable MAVEN_UPLOAD_URL: the upload endpoint of Maven Central's portal.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  packages:
    uses: ./.github/workflows/packages.yml

  publish:
    needs: packages
    runs-on: ubuntu-latest
    environment: release
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: "{packages,symbols}"
      - name: Check that the tag is the packages' version
        run: test -f "packages/Capstan.${GITHUB_REF_NAME#v}.nupkg"
      - name: Sign the Maven files
        env:
          SIGNING_KEY: ${{ secrets.MAVEN_SIGNING_KEY }}
        run: |
          gpg --batch --import <<<"$SIGNING_KEY"
          group=$(sed -n '0,/<groupId>/s:.*<groupId>\(.*\)</groupId>.*:\1:p' packages/*.pom)
          folder="maven/${group//.//}/capstan/${GITHUB_REF_NAME#v}"
          mkdir -p "$folder"
          cp packages/capstan-* "$folder"
          for file in "$folder"/*; do
            gpg --batch --armor --detach-sign "$file"
            md5sum "$file" | cut -d' ' -f1 >"$file.md5"
            sha1sum "$file" | cut -d' ' -f1 >"$file.sha1"
          done
          (cd maven && zip -qr ../maven.zip .)
      - name: Upload to Maven Central
        env:
          TOKEN: ${{ secrets.MAVEN_TOKEN }}
          URL: ${{ vars.MAVEN_UPLOAD_URL }}
        run: curl --fail-with-body --header "Authorization:Bearer $TOKEN" --form bundle=@maven.zip "$URL"
      - name: Push to NuGet
        env:
          KEY: ${{ secrets.NUGET_API_KEY }}
        run: dotnet nuget push packages/*.nupkg --api-key "$KEY" --source "$(dotnet nuget list source --format short | awk 'NR == 1 { print $2 }')"
      - name: Attach everything to a release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          zip -qr packages/native-symbols.zip symbols
          gh release create "$GITHUB_REF_NAME" packages/* --repo "$GITHUB_REPOSITORY" --generate-notes
